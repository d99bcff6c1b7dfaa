//! What to try, and the report of a failure.

use std::fmt::Debug;

use oparg_core::{ArgValue, Group};
use oparg_runtime::{Device, Op, Platform};
use oparg_tensor::{DataType, Result};

use crate::attempt::{Choice, Failure, Subject};
use crate::derived::{Derived, params};
use crate::shrink::{keep, shrink};
use crate::{Array, Layout, Trial, devices, indices};

/// Odd and round lengths, more than a block's worth, a dim of 1, rank 0, and no elements.
const SHAPES: &[&[usize]] = &[&[1003], &[5, 32], &[3, 261], &[3, 1, 7], &[2, 3, 2, 16], &[], &[0], &[3, 0]];

type Custom<'r> = dyn Fn(&mut Trial) -> Result<()> + 'r;

enum Call<'r> {
    Derived(Derived<'r>),
    Custom(Box<Custom<'r>>),
}

/// A test of one op against a reference.
///
/// On each device it tries every dtype, [`Layout`] and shape, with guard bytes round each tensor and poison in the
/// workspace. Each call is made with an empty plan cache, again with the cached plan, and then with each output in
/// the place of each input like it.
#[must_use = "a check does nothing until it is run"]
pub struct Check<'r> {
    name: String,
    call: Call<'r>,
    devices: Option<Vec<Device>>,
    dtypes: Vec<DataType>,
    shapes: Vec<&'static [usize]>,
    rounds: Option<usize>,
    same_bits: bool,
    allows_races: bool,
}

impl<'r> Check<'r> {
    /// Makes the calls from the op's parameters. `reference` gets an array for each input, and gives one for each
    /// output. Every input is given: a list has one tensor, and a scalar is an array of rank 0.
    ///
    /// # Panics
    /// If the op has other numbers of inputs and outputs than `reference`.
    #[track_caller]
    pub fn new<const INPUTS: usize, const OUTPUTS: usize>(
        op: &'static Op,
        reference: impl Fn([&Array; INPUTS]) -> [Array; OUTPUTS] + 'r,
    ) -> Self {
        assert!(
            [INPUTS, OUTPUTS] == [Group::Input, Group::Output].map(|group| params(op, group).count()),
            "the reference takes {INPUTS} arrays and gives {OUTPUTS}, but the op is {op:?}"
        );
        let reference = Box::new(move |inputs: &[&Array]| reference(std::array::from_fn(|at| inputs[at])).into());
        let derived = Derived { op, reference, attributes: Vec::new(), dims: Vec::new(), tolerance: None };
        Self::of(op.name(), Call::Derived(derived))
    }

    /// For any other op: `call` makes the tensors of one call through the [`Trial`], runs it, and states its results.
    pub fn with(name: &str, call: impl Fn(&mut Trial) -> Result<()> + 'r) -> Self {
        Self::of(name, Call::Custom(Box::new(call)))
    }

    fn of(name: &str, call: Call<'r>) -> Self {
        let dtypes = vec![DataType::F32, DataType::F16, DataType::BF16, DataType::F64];
        Self {
            name: name.into(),
            call,
            devices: None,
            dtypes,
            shapes: SHAPES.into(),
            rounds: None,
            same_bits: true,
            allows_races: false,
        }
    }

    /// The dtypes to try, the plainest first. By default f32, f16, bf16 and f64.
    pub fn dtypes(self, dtypes: &[DataType]) -> Self {
        Self { dtypes: dtypes.into(), ..self }
    }

    /// The shapes to try. The default ones have ranks 0 to 4, odd and round sizes, and no elements.
    pub fn shapes(self, shapes: &[&[usize]]) -> Self {
        Self { shapes: shapes.iter().map(|shape| keep(shape.to_vec())).collect(), ..self }
    }

    /// The devices to try, in place of [`devices`].
    pub fn devices(self, devices: &[Device]) -> Self {
        Self { devices: Some(devices.into()), ..self }
    }

    /// Saves time where each combination compiles a kernel: dtypes, layouts and shapes take turns, so that each comes
    /// at least `rounds` times on each device. Only calls of up to 4,096 elements are repeated, and in place only once.
    /// Races are looked for in one call.
    /// `OPARG_TEST_FULL=1` undoes this.
    pub fn rounds(self, rounds: usize) -> Self {
        Self { rounds: Some(rounds), ..self }
    }

    /// Lets two runs of a call differ in their bits, as they do with atomic sums of floats.
    pub fn nondeterministic(self) -> Self {
        Self { same_bits: false, ..self }
    }

    /// Lets threads touch the same shared memory with no barrier between them, for a kernel that does so on purpose.
    pub fn allow_races(self) -> Self {
        Self { allows_races: true, ..self }
    }

    /// Gives an attribute, which is otherwise absent. Only for [`Check::new`].
    #[track_caller]
    pub fn attr(mut self, name: &str, value: impl ArgValue + Debug + 'r) -> Self {
        let name = self.param(Group::Attr, name);
        self.derived().attributes.push((name, Box::new(value)));
        self
    }

    /// Derives an input's dims from the shape, which they otherwise equal. Only for [`Check::new`].
    #[track_caller]
    pub fn dims(mut self, name: &str, dims: impl Fn(&[usize]) -> Vec<usize> + 'r) -> Self {
        let name = self.param(Group::Input, name);
        self.derived().dims.push((name, Box::new(dims)));
        self
    }

    /// Compares as [`Trial::expect_within`] does, not as [`Trial::expect`]. Only for [`Check::new`].
    #[track_caller]
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.derived().tolerance = Some(tolerance);
        self
    }

    #[track_caller]
    fn derived(&mut self) -> &mut Derived<'r> {
        let Call::Derived(derived) = &mut self.call else {
            panic!("the check of {} makes its own calls, so it takes no `attr`, `dims` or `tolerance`", self.name)
        };
        derived
    }

    #[track_caller]
    fn param(&mut self, group: Group, name: &str) -> &'static str {
        let op = self.derived().op;
        let Some(param) = params(op, group).find(|param| param.name() == name) else {
            panic!("there is no {group} `{name}` in {op:?}")
        };
        param.name()
    }

    /// Makes the calls.
    ///
    /// # Panics
    /// If one fails, with the smallest call that fails in the same way.
    #[track_caller]
    pub fn run(self) {
        if let Err(report) = self.try_run() {
            panic!("{report}");
        }
    }

    #[track_caller]
    fn try_run(self) -> Result<(), String> {
        let call = |trial: &mut Trial| match &self.call {
            Call::Derived(derived) => derived.call(trial),
            Call::Custom(call) => call(trial),
        };
        let devices = self.devices.as_deref().unwrap_or_else(|| devices());
        let lengths = [devices.len(), self.dtypes.len(), self.shapes.len(), self.rounds.unwrap_or(1)];
        assert!(!lengths.contains(&0), "the check of {} needs a device, a dtype, a shape and a round", self.name);
        let (sparing, last_host) =
            (self.rounds.is_some(), devices.iter().rfind(|it| it.info().platform == Platform::Host));
        for (index, choice) in devices.iter().flat_map(|&device| self.choices(device).enumerate()) {
            // Looking for races compiles a kernel again.
            let is_its_turn = !sparing || tries_everything() || index == 0 && last_host == Some(&choice.device);
            let finds_races = is_its_turn && !self.allows_races;
            let subject = Subject { call: &call, same_bits: self.same_bits, sparing, finds_races };
            if let Err(failure) = subject.attempt(choice) {
                // Said first, in case a smaller call hangs or ends the process.
                eprintln!("{} fails on {} with {choice}: {}", self.name, choice.device, failure.fault);
                let Failure { choice: smallest, fault, call } = *shrink(&subject, &self.dtypes, failure);
                let call: String = call.iter().map(|line| format!("    {line}\n")).collect();
                let (name, device) = (&self.name, choice.device);
                return Err(format!("{name} fails on {device}. The smallest call is {smallest}:\n{call}{fault}"));
            }
        }
        Ok(())
    }

    fn choices(&self, device: Device) -> impl Iterator<Item = Choice> {
        let info = device.info();
        let seed = seed(&self.name) + info.warp_size / 32 + usize::from(info.platform != Platform::Host) * 2;
        let counts = [self.dtypes.len(), Layout::ALL.len(), self.shapes.len()];
        let rounds = self.rounds.filter(|_| !tries_everything());
        let picks = match rounds {
            Some(rounds) => in_turns(counts, rounds, seed),
            None => indices(&counts).map(|index| [index[0], index[1], index[2]]).collect(),
        };
        let picks = picks
            .into_iter()
            .map(|[dtype, layout, shape]| (self.dtypes[dtype], Layout::ALL[layout], self.shapes[shape]));
        let picks = picks.chain(self.expanded_picks(rounds, seed));
        (seed..).zip(picks).map(move |(turn, (dtype, layout, shape))| Choice { device, dtype, layout, shape, turn })
    }

    /// Each dtype with each shape that has elements to repeat, or one such pair for each round.
    fn expanded_picks(&self, rounds: Option<usize>, seed: usize) -> Vec<(DataType, Layout, &'static [usize])> {
        let can_repeat = |shape: &&[usize]| shape.iter().any(|&dim| dim > 1) && !shape.contains(&0);
        let shapes: Vec<_> = self.shapes.iter().copied().filter(can_repeat).collect();
        let pick = |dtype: usize, shape: usize| (self.dtypes[dtype], Layout::Expanded, shapes[shape]);
        match rounds {
            Some(rounds) if !shapes.is_empty() => {
                (0..rounds).map(|round| pick(round % self.dtypes.len(), (seed + round) % shapes.len())).collect()
            }
            _ => indices(&[self.dtypes.len(), shapes.len()]).map(|index| pick(index[0], index[1])).collect(),
        }
    }
}

/// As [`Check::run`], but it gives the report of a failure.
pub fn try_run(check: Check<'_>) -> Result<(), String> {
    check.try_run()
}

/// Whether `OPARG_TEST_FULL` asks for every combination.
pub fn tries_everything() -> bool {
    std::env::var_os("OPARG_TEST_FULL").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Makes ops that share a kernel try different variants of it.
pub fn seed(name: &str) -> usize {
    name.bytes().map(usize::from).sum::<usize>() % 60
}

/// Indices into three lists of these lengths. The pairing shifts with `seed`, and with each round.
pub fn in_turns([first, second, third]: [usize; 3], rounds: usize, seed: usize) -> Vec<[usize; 3]> {
    let round = first.max(second).max(third);
    (0..rounds * round)
        .map(|turn| {
            [turn % first, (turn + turn / round + seed) % second, (turn + 2 * (turn / round) + seed / 2) % third]
        })
        .collect()
}
