//! Canonical form of JSON text: no spacing, sorted keys, one way to escape.
//!
//! Numbers keep their spelling, because many servers read `1` and `1.0` as different types.

use super::{needs_escape, write_escaped};
use std::ops::Range;

/// Bounds the stack, and how often sorting can move one byte.
const MAX_DEPTH: usize = 256;

/// `None` if the text is not JSON that every parser reads alike: it is malformed or not UTF-8, or
/// has a byte-order mark, a lone surrogate, a duplicate key, or more than 256 levels.
pub fn canonical(text: &[u8]) -> Option<Vec<u8>> {
    str::from_utf8(text).ok()?;
    let mut parser = Parser {
        rest: text,
        out: Vec::with_capacity(text.len()),
        members: Vec::new(),
        spare: Vec::new(),
    };
    parser.value(0)?;
    parser.rest.is_empty().then_some(parser.out)
}

struct Parser<'a> {
    rest: &'a [u8],
    out: Vec<u8>,
    /// The members of every object that is still open, as places in `out`.
    members: Vec<Member>,
    spare: Vec<u8>,
}

struct Member {
    key: Range<usize>,
    end: usize,
}

impl<'a> Parser<'a> {
    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a [u8] {
        let count = self.rest.iter().position(|&b| !keep(b)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest;
        taken
    }

    fn skip_space(&mut self) {
        self.take_while(|b| matches!(b, b' ' | b'\t' | b'\n' | b'\r'));
    }

    /// Copies `expected` if it comes next.
    fn copy(&mut self, expected: &[u8]) -> Option<()> {
        self.rest = self.rest.strip_prefix(expected)?;
        self.out.extend(expected);
        Some(())
    }

    /// A value and the space around it.
    fn value(&mut self, depth: usize) -> Option<()> {
        self.skip_space();
        match self.rest.first()? {
            b'[' | b'{' if depth == MAX_DEPTH => None,
            b'[' => self.list(b"[", b"]", |parser| parser.value(depth + 1)),
            b'{' => self.object(depth + 1),
            b'"' => self.string(),
            b't' => self.copy(b"true"),
            b'f' => self.copy(b"false"),
            b'n' => self.copy(b"null"),
            _ => self.number(),
        }?;
        self.skip_space();
        Some(())
    }

    fn list(
        &mut self,
        open: &[u8],
        close: &[u8],
        item: impl Fn(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.copy(open)?;
        self.skip_space();
        if !self.rest.starts_with(close) {
            item(self)?;
            while self.copy(b",").is_some() {
                item(self)?;
            }
        }
        self.copy(close)
    }

    fn object(&mut self, depth: usize) -> Option<()> {
        let (first, start) = (self.members.len(), self.out.len() + 1);
        self.list(b"{", b"}", |parser| parser.member(depth))?;

        let Self { out, members, spare, .. } = self;
        let own = &mut members[first..];
        let key = |member: &Member| &out[member.key.clone()];
        if !own.is_sorted_by(|a, b| key(a) < key(b)) {
            own.sort_unstable_by_key(key);
            if own.windows(2).any(|pair| key(&pair[0]) == key(&pair[1])) {
                return None;
            }
            spare.clear();
            for member in own {
                spare.extend(&out[member.key.start..member.end]);
                spare.push(b',');
            }
            spare.pop();
            out[start..][..spare.len()].copy_from_slice(spare);
        }
        members.truncate(first);
        Some(())
    }

    fn member(&mut self, depth: usize) -> Option<()> {
        self.skip_space();
        let start = self.out.len();
        self.string()?;
        let key = start..self.out.len();
        self.skip_space();
        self.copy(b":")?;
        self.value(depth)?;
        self.members.push(Member { key, end: self.out.len() });
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        self.copy(b"\"")?;
        loop {
            let plain = self.take_while(|b| !needs_escape(b));
            self.out.extend(plain);
            if self.copy(b"\"").is_some() {
                return Some(());
            }
            let escaped = self.escape()?;
            write_escaped(&mut self.out, escaped.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn escape(&mut self) -> Option<char> {
        let [b'\\', letter, rest @ ..] = self.rest else { return None };
        let simple = match letter {
            b'"' | b'\\' | b'/' => char::from(*letter),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => {
                let first = self.code_unit()?;
                return char::from_u32(first.into())
                    .or_else(|| char::decode_utf16([first, self.code_unit()?]).next()?.ok());
            }
        };
        self.rest = rest;
        Some(simple)
    }

    fn code_unit(&mut self) -> Option<u16> {
        let (digits, rest) = self.rest.strip_prefix(b"\\u")?.split_at_checked(4)?;
        let mut unit = [0; 2];
        hex::decode_to_slice(digits, &mut unit).ok()?;
        self.rest = rest;
        Some(u16::from_be_bytes(unit))
    }

    fn number(&mut self) -> Option<()> {
        self.copy(b"-");
        self.copy(b"0").or_else(|| self.digits())?;
        if self.copy(b".").is_some() {
            self.digits()?;
        }
        if self.copy(b"e").or_else(|| self.copy(b"E")).is_some() {
            self.copy(b"+").or_else(|| self.copy(b"-"));
            self.digits()?;
        }
        Some(())
    }

    fn digits(&mut self) -> Option<()> {
        let digits = self.take_while(|b| b.is_ascii_digit());
        self.out.extend(digits);
        (!digits.is_empty()).then_some(())
    }
}
