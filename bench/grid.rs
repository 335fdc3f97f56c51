//! A table of operations under several conditions.

use crate::measure::{Bench, Cost};
use crate::operations::Operation;
use std::cell::RefCell;

pub struct Grid<'a> {
    pub bench: &'a mut Bench,
    operations: &'a [&'a Operation],
    /// The heading, its rule, and a line for each operation.
    lines: Vec<String>,
}

impl Bench {
    pub fn grid<'a>(&'a mut self, operations: &'a [&'a Operation]) -> Grid<'a> {
        let names = operations.iter().map(|operation| format!("| {} |", operation.name));
        let lines = ["| Work |".into(), "|---|".into()].into_iter().chain(names).collect();
        Grid { bench: self, operations, lines }
    }
}

impl Grid<'_> {
    /// `time` runs one round of one side of an operation.
    pub fn column(&mut self, name: &str, time: impl FnMut(&mut Bench, &Operation, usize) -> Cost) {
        let time = &RefCell::new(time);
        self.lines[0] += &format!(" {name} |");
        self.lines[1] += "--:|";
        for (operation, line) in self.operations.iter().zip(&mut self.lines[2..]) {
            let side = |side| move |bench: &mut Bench| time.borrow_mut()(bench, operation, side);
            let medians = self.bench.measure(&[("", &side(0)), ("", &side(1))]);
            let ((ours, text), (theirs, _)) = (&medians[0], &medians[1]);
            *line += &format!(" {:.2}x ({text}) |", theirs.microseconds / ours.microseconds);
        }
    }

    pub fn print(self) {
        self.bench.end_table();
        println!("{}", self.lines.join("\n"));
    }
}
