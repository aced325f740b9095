//! What one part of the operator remembers of each object.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use kube::{Resource, ResourceExt};

/// By uid: an object made again under its old name starts afresh.
pub struct ByObject<T>(Mutex<HashMap<String, T>>);

pub fn uid(object: &impl Resource) -> String {
    object.uid().unwrap_or_default()
}

impl<T> Default for ByObject<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> ByObject<T> {
    pub fn lock(&self) -> MutexGuard<'_, HashMap<String, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, object: &impl Resource) -> Option<T>
    where
        T: Clone,
    {
        self.lock().get(&uid(object)).cloned()
    }

    pub fn set(&self, object: &impl Resource, value: T) {
        self.lock().insert(uid(object), value);
    }

    pub fn keep_only(&self, uids: &HashSet<String>) {
        self.lock().retain(|uid, _| uids.contains(uid));
    }
}
