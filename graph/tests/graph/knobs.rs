use oparg_graph::knob::{EngineConfig, Knob, KnobConstraint, KnobSetting, KnobValue};

use crate::support::assert_refused;

fn knob(default_value: KnobValue, constraint: KnobConstraint) -> Knob {
    let mut knob = Knob::new("tile", default_value);
    knob.constraint = Some(constraint);
    knob
}

fn text(text: &str) -> KnobValue {
    KnobValue::String(text.into())
}

#[test]
fn knobs_and_configs_round_trip() {
    let mut described = knob(KnobValue::Int(0), KnobConstraint::int(0, 0, 0, vec![]));
    (described.id, described.description) = (None, Some(String::new()));
    let real = knob(KnobValue::Float(f64::INFINITY), KnobConstraint::float(f64::MIN, f64::INFINITY));
    let named = knob(text("a"), KnobConstraint::string(9, vec!["a".into(), "".into()]));
    for knob in [described, real, named, Knob::new("free", KnobValue::Int(i64::MIN))] {
        assert_eq!(Knob::from_flatbuffer(&knob.to_flatbuffer().unwrap()).unwrap(), knob);
    }
    let mut blank = KnobSetting::new("", text(""));
    (blank.id, blank.value) = (None, None);
    let config = EngineConfig::new(i64::MAX, vec![KnobSetting::new("a", KnobValue::Float(0.5)), blank]);
    assert_eq!(EngineConfig::from_flatbuffer(&config.to_flatbuffer().unwrap()).unwrap(), config);
}

#[test]
fn a_knob_needs_its_default_value() {
    let mut setting = KnobSetting::new("tile", KnobValue::Int(1));
    setting.value = None;
    assert_refused(Knob::from_flatbuffer(&setting.to_flatbuffer().unwrap()), &["no default_value"]);
}

#[test]
fn values_are_checked_against_type_and_constraint() {
    let ints = |valid_values| knob(KnobValue::Int(2), KnobConstraint::int(2, 8, 3, valid_values));
    let allowed = |knob: Knob| (0..12).filter(|&n| knob.check(&KnobValue::Int(n)).is_ok()).collect::<Vec<_>>();
    assert_eq!(allowed(ints(vec![])), [2, 5, 8]);
    assert_eq!(allowed(ints(vec![3, 11])), [3, 11]);
    assert_refused(ints(vec![]).check(&text("2")), &["\"tile\"", "type of Int(2)"]);

    let share = knob(KnobValue::Float(0.0), KnobConstraint::float(0.0, 1.0));
    assert_eq!([1.0, 1.5, f64::NAN].map(|n| share.check(&KnobValue::Float(n)).is_ok()), [true, false, false]);
    let short = knob(text(""), KnobConstraint::string(2, vec![]));
    assert_eq!(["ab", "abc"].map(|word| short.check(&text(word)).is_ok()), [true, false]);
}
