//! The algorithms that a user insists on.

use std::str::FromStr;

use striate_schedule::{Algorithm, Kind};

/// At most one algorithm for each operation, written as `allreduce=ring,bcast=linear`. A name by itself stands for
/// every operation that has such an algorithm; later items win.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Forced([Option<Algorithm>; Kind::ALL.len()]);

/// What is wrong with a list of forced algorithms.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ForcedError {
    /// No operation has this name.
    #[error("{0:?} is not an operation; use one of {all}", all = listed(Kind::ALL))]
    Operation(String),
    /// No algorithm of the operation, or none at all, has this name.
    #[error("{0:?} is not an algorithm here; use one of {all}", all = listed(.1))]
    Algorithm(String, &'static [Algorithm]),
}

fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl Forced {
    /// The algorithm for `kind`, if one is forced.
    pub fn get(&self, kind: Kind) -> Option<Algorithm> {
        self.0[kind as usize]
    }
}

impl FromStr for Forced {
    type Err = ForcedError;

    fn from_str(text: &str) -> Result<Forced, ForcedError> {
        let mut forced = Forced::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (kinds, known, name) = match item.split_once('=').map(|(kind, name)| (kind.trim(), name.trim())) {
                Some((kind, name)) => {
                    let kind = Kind::from_name(kind).ok_or_else(|| ForcedError::Operation(kind.into()))?;
                    (vec![kind], Algorithm::for_kind(kind), name)
                }
                None => (Kind::ALL.to_vec(), Algorithm::ALL, item),
            };
            let algorithm = Algorithm::from_name(name).filter(|algorithm| known.contains(algorithm));
            let algorithm = algorithm.ok_or_else(|| ForcedError::Algorithm(name.into(), known))?;
            for kind in kinds.into_iter().filter(|&kind| Algorithm::for_kind(kind).contains(&algorithm)) {
                forced.0[kind as usize] = Some(algorithm);
            }
        }
        Ok(forced)
    }
}
