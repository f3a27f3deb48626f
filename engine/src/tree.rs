//! Decision trees as flat arrays: the form in which trees fitted by forust are stored
//! and walked.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tree<L>(pub Vec<Node<L>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Node<L> {
    Split { feature: u16, threshold: f32, below: u16, above: u16 },
    Leaf(L),
}

impl<L> Tree<L> {
    /// The leaf that `features` reach, and its index; none if the tree is malformed.
    pub fn leaf(&self, features: &[f32]) -> Option<(usize, &L)> {
        let mut index = 0;
        for _ in 0..self.0.len() {
            match self.0.get(index)? {
                Node::Leaf(leaf) => return Some((index, leaf)),
                Node::Split { feature, threshold, below, above } => {
                    let value = features.get(usize::from(*feature))?;
                    index = usize::from(if value < threshold { *below } else { *above });
                }
            }
        }
        None
    }
}
