//! Reading and building `jsonb` without going through text.

use super::Datum;
use idem_rules::http::headers::Header;
use idem_rules::json::{Decimal, Event};
use pgrx::pg_sys::{self, JsonbValue, jbvType};

/// The steps through a jsonb. `None` for SQL NULL.
pub fn events(jsonb: &Datum) -> Option<impl Iterator<Item = Event<'_>>> {
    jsonb.get(pg_sys::JSONBOID)?;
    let root = Container::new(jsonb.as_bytes()?);
    let opening = root.brackets().map(|[open, _]| open);
    Some(Events { opening, current: Some(root), outer: Vec::new() })
}

struct Events<'a> {
    opening: Option<Event<'static>>,
    current: Option<Container<'a>>,
    outer: Vec<Container<'a>>,
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    // Inlined, its match and the reader's become one.
    #[inline(always)]
    fn next(&mut self) -> Option<Event<'a>> {
        super::system::check_for_interrupts();
        if self.opening.is_some() {
            return self.opening.take();
        }
        let Some((kind, is_key, data)) = self.current.as_mut()?.next() else {
            let ended = std::mem::replace(&mut self.current, self.outer.pop());
            return ended?.brackets().map(|[_, close]| close);
        };
        Some(match kind {
            pg_sys::JENTRY_ISSTRING if is_key => Event::Key(data),
            pg_sys::JENTRY_ISSTRING => Event::String(data),
            pg_sys::JENTRY_ISNUMERIC => Event::Number(decimal(data)),
            pg_sys::JENTRY_ISBOOL_FALSE => Event::Bool(false),
            pg_sys::JENTRY_ISBOOL_TRUE => Event::Bool(true),
            pg_sys::JENTRY_ISNULL => Event::Null,
            _ => {
                self.outer.extend(self.current.replace(Container::new(data)));
                self.current.as_ref()?.brackets().map(|[open, _]| open)?
            }
        })
    }
}

/// An array or object in its on-disk form, which pg_upgrade keeps the same in every version: a
/// header, an entry for each item (an object's keys come before its values), and the items.
/// Reading it here saves a guarded call for each item.
struct Container<'a> {
    header: u32,
    entries: &'a [[u8; 4]],
    items: &'a [u8],
    read: usize,
    /// Where the next element or key starts, and the next value.
    starts: [usize; 2],
}

impl<'a> Container<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let words = bytes.as_chunks().0;
        let header = u32::from_ne_bytes(words[0]);
        let count = (header & pg_sys::JB_CMASK) as usize;
        let keys = if header & pg_sys::JB_FOBJECT != 0 { count } else { 0 };
        let entries = &words[1..][..keys + count];
        let values = entries[..keys].iter().fold(0, |start, entry| item_end(*entry, start));
        Self {
            header,
            entries,
            items: &bytes[4 + 4 * entries.len()..],
            read: 0,
            starts: [0, values],
        }
    }

    fn is_object(&self) -> bool {
        self.header & pg_sys::JB_FOBJECT != 0
    }

    /// `None` for the array of one that holds a lone scalar.
    fn brackets(&self) -> Option<[Event<'static>; 2]> {
        match self.header & pg_sys::JB_FSCALAR {
            0 if self.is_object() => Some([Event::BeginObject, Event::EndObject]),
            0 => Some([Event::BeginArray, Event::EndArray]),
            _ => None,
        }
    }

    /// The next item's kind, whether it is a key, and its bytes.
    #[inline(always)]
    fn next(&mut self) -> Option<(u32, bool, &'a [u8])> {
        if self.read == self.entries.len() {
            return None;
        }
        let (side, index) = match self.is_object() {
            true => (self.read % 2, self.read / 2 + self.read % 2 * self.entries.len() / 2),
            false => (0, self.read),
        };
        self.read += 1;
        let entry = self.entries[index];
        let kind = u32::from_ne_bytes(entry) & pg_sys::JENTRY_TYPEMASK;
        let mut start = self.starts[side];
        self.starts[side] = item_end(entry, start);
        if matches!(kind, pg_sys::JENTRY_ISNUMERIC | pg_sys::JENTRY_ISCONTAINER) {
            start = start.next_multiple_of(4);
        }
        Some((kind, self.is_object() && side == 0, &self.items[start..self.starts[side]]))
    }
}

/// An entry holds either its item's length or where the item ends.
fn item_end(entry: [u8; 4], start: usize) -> usize {
    let entry = u32::from_ne_bytes(entry);
    let field = (entry & pg_sys::JENTRY_OFFLENMASK) as usize;
    if entry & pg_sys::JENTRY_HAS_OFF != 0 { field } else { start + field }
}

/// Reads a finite numeric in its on-disk form. Its text can be 10,000 times as long.
fn decimal(varlena: &[u8]) -> Decimal {
    let is_short = varlena[0] & if cfg!(target_endian = "little") { 0x01 } else { 0x80 } != 0;
    let numeric = &varlena[if is_short { 1 } else { pg_sys::VARHDRSZ }..];
    let mut words = numeric.as_chunks().0.iter().map(|word| u16::from_ne_bytes(*word));
    let header = words.next().unwrap_or_default();
    let (negative, weight) = if header & 0x8000 != 0 {
        // The short form has the weight in its low seven bits, signed.
        (header & 0x2000 != 0, (header << 9) as i16 >> 9)
    } else {
        (header & 0x4000 != 0, words.next().unwrap_or_default() as i16)
    };
    Decimal::new(negative, weight, words)
}

/// An array of `[name, value]` pairs.
pub fn from_headers(headers: &[Header]) -> Datum {
    let string = |text: &[u8]| {
        let mut value = JsonbValue { type_: jbvType::jbvString, ..Default::default() };
        value.val.string.val = text.as_ptr().cast_mut().cast();
        value.val.string.len = text.len() as i32;
        value
    };
    let array = |items: &mut [JsonbValue]| {
        let mut value = JsonbValue { type_: jbvType::jbvArray, ..Default::default() };
        value.val.array.elems = items.as_mut_ptr();
        value.val.array.nElems = items.len() as i32;
        value
    };
    let mut texts: Vec<_> =
        headers.iter().map(|(name, value)| [string(name), string(value)]).collect();
    let mut pairs: Vec<_> = texts.iter_mut().map(|pair| array(pair)).collect();
    // SAFETY: the tree points into `headers`, `texts` and `pairs`, and is only read, and copied.
    unsafe {
        Datum::new(
            pg_sys::JsonbValueToJsonb(&mut array(&mut pairs)).into(),
            false,
            pg_sys::JSONBOID,
        )
    }
}
