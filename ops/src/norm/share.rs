//! The ways in which a norm's threads may share a row, for tuning to choose among.

use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

use crate::support::rows::RowShare;

/// See [`RowShare`].
#[derive(Clone, Copy, Debug, PartialEq)]
struct Share {
    width: usize,
    items: usize,
}

/// For views as [`RowShare::new`] takes them, which is the default.
pub(super) fn choose(plan: &mut Planner, views: &[TensorRef]) -> Result<RowShare> {
    let (usual, warp) = (RowShare::new(plan, views), plan.device().info().warp_size);
    let default = Share { width: usual.width, items: usual.items };
    let (rows, vectors) = (views[0].dims()[0], views[0].dims()[1] / usual.width);
    let holding = |items| RowShare::holding(warp, [rows, vectors], default.width, items);
    let others = || {
        Ok(if warp == 1 {
            // Which vectors suit a CPU depends on its registers and on the compiler.
            let fits = |width: &usize| views.iter().all(|view| view.is_vectorizable(*width));
            [2, 4]
                .map(|times| times * default.width)
                .into_iter()
                .filter(fits)
                .map(|width| Share { width, ..default })
                .collect()
        } else {
            let fits = |&items: &usize| items <= vectors && holding(items).items == items;
            [1, 2, 4, 8].into_iter().filter(fits).map(|items| Share { items, ..default }).collect()
        })
    };
    let Share { width, items } = plan.choose_lazily("share", default, others)?;
    Ok(if items == default.items { RowShare { width, ..usual } } else { holding(items) })
}
