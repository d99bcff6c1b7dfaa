//! What tuning has found: as data, in its file, and as all threads share it. See `docs/tuning.md`.

pub(crate) mod file;
pub(crate) mod format;
pub(crate) mod settings;
pub(crate) mod shared;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::DeviceInfo;

/// Devices that are taken to be equally fast at everything.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeviceClass {
    pub architecture: String,
    pub model: String,
    pub multiprocessors: usize,
}

impl DeviceClass {
    pub(crate) fn of(info: &DeviceInfo) -> Self {
        let DeviceInfo { architecture, model, multiprocessors, .. } = info.clone();
        Self { architecture, model, multiprocessors }
    }
}

/// What one winner decides: a choice of an op, for a class of arguments.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject {
    pub op: String,
    pub choice: String,
    pub class: String,
}

/// The label of each winner on one class of device.
pub(crate) type Labels = BTreeMap<Subject, String>;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Winners(BTreeMap<DeviceClass, Arc<Labels>>);

impl Winners {
    pub(crate) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = (&DeviceClass, &Arc<Labels>)> {
        self.0.iter()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&DeviceClass, &Subject, &String)> {
        self.0.iter().flat_map(|(device, labels)| labels.iter().map(move |(subject, label)| (device, subject, label)))
    }

    pub(crate) fn labels(&self, device: &DeviceClass) -> Option<&Arc<Labels>> {
        self.0.get(device)
    }

    pub(crate) fn get(&self, device: &DeviceClass, subject: &Subject) -> Option<&String> {
        self.labels(device)?.get(subject)
    }

    /// Gives the label that it replaces.
    pub(crate) fn insert(&mut self, device: &DeviceClass, subject: &Subject, label: &str) -> Option<String> {
        Arc::make_mut(self.0.entry(device.clone()).or_default()).insert(subject.clone(), label.into())
    }

    /// Takes all of `newer`, in the place of its own winners for the same subjects.
    pub(crate) fn replace_with(&mut self, newer: &Self) {
        for (device, subject, label) in newer.iter() {
            self.insert(device, subject, label);
        }
    }

    /// Takes those of `other` for whose subjects it has no winner.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        for (device, subject, label) in other.iter() {
            if self.get(device, subject).is_none() {
                self.insert(device, subject, label);
            }
        }
    }

    pub(crate) fn of_architecture(mut self, architecture: &str) -> Self {
        self.0.retain(|device, _| device.architecture == architecture);
        self
    }
}
