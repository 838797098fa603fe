//! Pods in the order in which they are kept: the last go first.

use crate::Pod;

#[derive(Default)]
pub(super) struct Line<'a> {
    /// Free pods that the plan knows only by [their number](crate::tally). They stand at the front.
    pub counted: usize,
    pub pods: Vec<&'a Pod>,
}

impl<'a> Line<'a> {
    pub fn len(&self) -> usize {
        self.counted + self.pods.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Shortens the line to `length`, and returns those of the others that were read. The next plans read the rest.
    pub fn cut_to(&mut self, length: usize) -> Vec<&'a Pod> {
        self.counted = self.counted.min(length);
        self.pods.split_off((length - self.counted).min(self.pods.len()))
    }
}
