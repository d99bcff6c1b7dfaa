use std::collections::HashMap;

use oparg_tensor::{Error, Result};

use crate::{TensorAttributes, Uid};

/// Where each uid's tensor is in the graph's list.
///
/// Most graphs count their tensors from 0 or 1. A list indexed by those uids keeps neighbours together, where a
/// large hash table would miss the cache for each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Positions {
    counted: Vec<Option<usize>>,
    others: HashMap<Uid, usize>,
}

/// With no tensor at uid 0, so that the first one pushed gets uid 1.
impl Default for Positions {
    fn default() -> Self {
        Self { counted: vec![None], others: HashMap::new() }
    }
}

impl Positions {
    pub(crate) fn of(tensors: &[TensorAttributes]) -> Result<Self> {
        let mut positions = Self { counted: vec![None; tensors.len() + 1], others: HashMap::new() };
        for (position, tensor) in tensors.iter().enumerate() {
            let earlier = match positions.counted.get_mut(tensor.uid.0 as usize) {
                Some(slot) => slot.replace(position),
                None => positions.others.insert(tensor.uid, position),
            };
            if let Some(first) = earlier {
                let first = tensors[first].label();
                let second = tensor.label();
                return Err(Error::invalid(format!("uids must be unique, but {first} and {second} have the same uid")));
            }
        }
        Ok(positions)
    }

    /// Gives the next uid to the next position, in a graph whose tensors all came this way.
    pub(crate) fn push(&mut self) -> Uid {
        let uid = self.counted.len();
        self.counted.push(Some(uid - 1));
        Uid(uid as i64)
    }

    /// Forgets all but the first `count` that were pushed.
    pub(crate) fn truncate(&mut self, count: usize) {
        self.counted.truncate(count + 1);
    }

    pub(crate) fn get(&self, uid: Uid) -> Option<usize> {
        self.counted.get(uid.0 as usize).copied().unwrap_or_else(|| self.others.get(&uid).copied())
    }

    /// As [`get`](Self::get), with an error that names the field which holds the uid.
    pub(crate) fn find(&self, field: &str, uid: Uid) -> Result<usize> {
        let unknown = || Error::invalid(format!("{field} is uid {uid}, but the graph has no tensor with that uid"));
        self.get(uid).ok_or_else(unknown)
    }
}
