//! Shape rules on symbols: the steps that they leave must give the right sizes at values that they never saw.

use oparg::{Dim, Op, Out, Planner, Result, TensorRef, ops};
use oparg_runtime::internal::apply_rules;
use serde_json::{Value, json};

use crate::common::assert_refused;

fn symbol(number: usize, value: impl Into<Value>) -> Value {
    json!({ "symbol": number, "value": value.into() })
}

fn tensor(dims: Value) -> Value {
    json!({ "dtype": "f32", "dims": dims })
}

/// The dims of the first output when the symbols have `values`, or `None` if a guard fails.
fn dims_at(traced: &Value, values: &[i64]) -> Option<Vec<i64>> {
    let value = |operand: &Value, steps: &[i64]| match (operand["symbol"].as_u64(), operand["step"].as_u64()) {
        (Some(symbol), _) => values[symbol as usize],
        (_, Some(step)) => steps[step as usize],
        _ => operand.as_i64().unwrap(),
    };
    let mut steps = Vec::new();
    for step in traced["steps"].as_array().unwrap() {
        let (left, right) = (value(&step[1], &steps), value(&step[2], &steps));
        let guard = |holds: bool| holds.then_some(0);
        steps.push(match step[0].as_str().unwrap() {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            "//" => left.div_euclid(right),
            "%" => left.rem_euclid(right),
            "max" => left.max(right),
            "min" => left.min(right),
            "==" => guard(left == right)?,
            "!=" => guard(left != right)?,
            "<" => guard(left < right)?,
            "<=" => guard(left <= right)?,
            ">" => guard(left > right)?,
            ">=" => guard(left >= right)?,
            other => panic!("there is no step {other}"),
        });
    }
    Some(traced["outputs"][0]["dims"].as_array().unwrap().iter().map(|dim| value(dim, &steps)).collect())
}

fn trace(op: &Op, arguments: Value) -> Value {
    apply_rules(op, &arguments).unwrap()
}

#[test]
fn a_window_is_counted_right_at_every_size() {
    for (size, stride, padding, ceil_mode) in [(512, 512, 0, false), (3, 2, 1, true), (2, 5, 1, true), (4, 3, 0, true)]
    {
        let input = tensor(json!([1, 1, symbol(0, 1024)]));
        let traced = trace(&ops::AVG_POOL, json!([input, size, stride, padding, ceil_mode]));
        for length in size..5000 {
            let starts = (0..).map(|window| window * stride);
            let fits = |start: i64| start + size <= length + 2 * padding;
            // In ceil mode a window also counts if it starts in the input, and the one before it left some over.
            let is_last = |start: i64| start < length + padding && start - stride + size < length + 2 * padding;
            let count = starts.take_while(|&start| fits(start) || ceil_mode && is_last(start)).count();
            assert_eq!(dims_at(&traced, &[length]), Some(vec![1, 1, count as i64]), "{size} {stride} at {length}");
        }
    }
}

#[test]
fn sums_products_blocks_and_sizes_given_as_attributes_stay_symbols() {
    let matrix = tensor(json!([symbol(0, 5), symbol(1, 7)]));
    let cases: [(&Op, Value, &[i64]); 6] = [
        (&ops::CAT, json!([[matrix, matrix, tensor(json!([2, symbol(1, 7)]))]]), &[202, 65]),
        (&ops::NONZERO, json!([matrix]), &[6500, 2]),
        (&ops::SUM, json!([matrix, [0], true]), &[1, 65]),
        (&ops::MATMUL, json!([matrix, tensor(json!([4, symbol(1, 7), 3]))]), &[4, 100, 3]),
        (&ops::FILL, json!([{ "dtype": "f64" }, [symbol(1, 7), 2]]), &[65, 2]),
        (&ops::BLOCK_DEQUANTIZE, json!([matrix, tensor(json!([symbol(0, 5), symbol(2, 1)])), [32]]), &[100, 65]),
    ];
    for (op, arguments, expected) in cases {
        assert_eq!(dims_at(&trace(op, arguments), &[100, 65, 3]).as_deref(), Some(expected), "{}", op.name());
    }
}

fn capped(n: Dim) -> Dim {
    if n > 1000 { 1000.into() } else { n }
}

#[oparg::op]
fn head(plan: &mut Planner, #[dims(n)] x: TensorRef, #[arg(dims(capped(n)), dtype(x))] out: Out) -> Result<()> {
    plan.copy(x.narrow(0, 0, out.len())?, out)
}

#[test]
fn a_branch_is_guarded() {
    let traced = trace(&HEAD, json!([tensor(json!([symbol(0, 8)]))]));
    assert_eq!([1000, 1001].map(|n| dims_at(&traced, &[n])), [Some(vec![1000]), None]);
}

#[test]
fn sizes_that_depend_on_data_are_taken_to_match_and_checked_later() {
    let [first, second] = [0, 1].map(|number| tensor(json!([symbol(number, Value::Null)])));
    let traced = trace(&ops::ADD, json!([first, second]));
    assert_eq!([[1, 1], [0, 0], [4, 5]].map(|sizes| dims_at(&traced, &sizes)), [Some(vec![1]), Some(vec![0]), None]);
    assert_eq!(dims_at(&trace(&ops::CAT, json!([[first, second]])), &[0, 3]), Some(vec![3]));
    assert_refused(
        apply_rules(&ops::SUM, &json!([first, [symbol(1, Value::Null)]])),
        &["sum", "`dim`", "depends on data"],
    );
}

#[test]
fn every_built_in_op_has_rules_and_documentation() {
    for op in ops::ALL {
        assert!(!op.documentation().is_empty() && !op.documentation().contains("[`"), "{}", op.name());
        assert_refused(apply_rules(op, &json!([])), &[op.name(), "is missing"]);
    }
}
