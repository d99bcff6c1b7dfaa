//! Timing candidates in turns, so that a change in the machine's speed meets them all alike.

use std::time::{Duration, Instant};

use oparg_tensor::Result;

const MIN_ROUNDS: usize = 7;
const MAX_ROUNDS: usize = 101;
/// Rounds go on past the least number until they have taken this long for each candidate.
const BUDGET_EACH: Duration = Duration::from_millis(15);
/// A candidate wins a round if it takes less than this share of the default's time.
const CLEARLY_FASTER: f64 = 0.97;

/// The winner of `count` candidates, and each one's median time or failure. Candidate 0 is the default, whose failure
/// ends the race.
pub(super) fn run(
    count: usize,
    mut time: impl FnMut(usize) -> Result<Duration>,
) -> Result<(usize, Vec<Result<Duration>>)> {
    let mut times = in_turns(count, &mut time);
    let default = times[0].clone()?;
    let mut challengers: Vec<_> = (1..count)
        .filter_map(|index| {
            times[index].as_ref().ok().filter(|own| beats(own, &default)).map(|own| (median(own), index))
        })
        .collect();
    challengers.sort_unstable();
    let mut winner = 0;
    // The best of many may only have been lucky, so it must win again.
    for (_, index) in challengers {
        let mut again = in_turns(2, |side| time(side * index));
        match (again.remove(0)?, again.remove(0)) {
            (default, Ok(own)) if beats(&own, &default) => {
                winner = index;
                break;
            }
            (_, Ok(_)) => {}
            (_, failure) => times[index] = failure,
        }
    }
    Ok((winner, times.into_iter().map(|own| own.map(|own| median(&own))).collect()))
}

/// Each candidate's time in each round.
fn in_turns(count: usize, mut time: impl FnMut(usize) -> Result<Duration>) -> Vec<Result<Vec<Duration>>> {
    // The first run pays for first touches, and is not counted.
    let mut times: Vec<_> = (0..count).map(|index| time(index).map(|_| Vec::new())).collect();
    let start = Instant::now();
    for round in 0..MAX_ROUNDS {
        if round >= MIN_ROUNDS && start.elapsed() > BUDGET_EACH * count as u32 {
            break;
        }
        // Forwards and backwards, so that none always follows the same other.
        for index in (0..count).map(|turn| if round % 2 == 0 { turn } else { count - 1 - turn }) {
            if let Ok(own) = &mut times[index] {
                match time(index) {
                    Ok(taken) => own.push(taken),
                    Err(error) => times[index] = Err(error),
                }
            }
        }
    }
    times
}

/// Whether it won two rounds in three.
fn beats(own: &[Duration], default: &[Duration]) -> bool {
    let wins = own.iter().zip(default).filter(|&(own, default)| *own < default.mul_f64(CLEARLY_FASTER)).count();
    3 * wins >= 2 * own.len() && median(own) < median(default).mul_f64(CLEARLY_FASTER)
}

fn median(times: &[Duration]) -> Duration {
    *times.to_vec().select_nth_unstable(times.len() / 2).1
}

#[cfg(test)]
mod tests {
    use oparg_tensor::Error;

    use super::*;

    /// `microseconds` is given a candidate, how often that has run, and how many runs there have been in all.
    fn winner(count: usize, microseconds: impl Fn(usize, u64, u64) -> u64) -> usize {
        let mut runs = vec![0; count];
        let time = |index: usize| {
            runs[index] += 1;
            Ok(Duration::from_micros(microseconds(index, runs[index], runs.iter().sum())))
        };
        run(count, time).unwrap().0
    }

    #[test]
    fn the_fastest_wins_but_only_by_a_clear_margin() {
        assert_eq!(winner(4, |index, _, _| [100, 90, 60, 200][index]), 2);
        assert_eq!(winner(3, |index, _, _| [100, 98, 99][index]), 0);
        assert_eq!(winner(2, |_, _, _| 0), 0);
    }

    #[test]
    fn stalls_and_a_drifting_clock_decide_nothing() {
        assert_eq!(winner(2, |index, own, _| if own % 5 == 0 { [100, 9000][index] } else { [100, 50][index] }), 1);
        assert_eq!(winner(2, |index, own, _| if index == 0 && own % 3 == 0 { 9000 } else { 100 }), 0);
        assert_eq!(winner(3, |_, _, all| 2000 - 2 * all), 0);
    }

    #[test]
    fn a_lucky_first_race_is_not_enough() {
        let is_first_race = |own| own <= 1 + MAX_ROUNDS as u64;
        assert_eq!(winner(3, |index, own, _| [100, if is_first_race(own) { 10 } else { 110 }, 80][index]), 2);
    }

    #[test]
    fn a_failure_costs_only_that_candidate_unless_it_is_the_default() {
        let failing = |failing: usize| {
            let mut runs = 0;
            run(3, move |index| {
                runs += 1;
                let time = Duration::from_micros([100, 10, 50][index]);
                if index == failing && runs > 9 { Err(Error::invalid("lost")) } else { Ok(time) }
            })
        };
        let (winner, times) = failing(1).unwrap();
        assert_eq!((winner, &times[1]), (2, &Err(Error::invalid("lost"))));
        assert_eq!(failing(0), Err(Error::invalid("lost")));
    }
}
