//! A page of a btree on one uuid, in its on-disk form, which pg_upgrade keeps the same in every
//! version. The numbers are those of PostgreSQL's `nbtree.h`.

use pgrx::pg_sys::{self, BlockIdData, BlockNumber, ItemPointerData};

const SIZE: usize = pg_sys::BLCKSZ as usize;
/// The line pointers follow the page header, which says where they end.
const POINTERS: usize = std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp);
const POINTERS_END: usize = std::mem::offset_of!(pg_sys::PageHeaderData, pd_lower);

/// In `BTPageOpaqueData`, at the end of the page.
const RIGHT_SIBLING: usize = SIZE - 12;
const FLAGS: usize = SIZE - 4;
const LEAF: u16 = 1;
const DELETED_OR_HALF_DEAD: u16 = 1 << 2 | 1 << 4;

/// An entry is a block, an offset, flags, and the key. With this flag in a leaf, the block says
/// where in the entry a list of places starts, and the offset how long it is.
const HAS_LIST: u16 = 0x2000;
const LIST_LENGTH: u16 = 0x0fff;
const KEY: usize = 8;

/// What a search does next.
pub enum Step {
    /// Down or to the right.
    Go(BlockNumber),
    /// The entries that this page has, and the page on which they may continue.
    Leaf { places: Vec<ItemPointerData>, more: Option<BlockNumber> },
}

pub struct Page<'a> {
    bytes: &'a [u8; SIZE],
    pointers: &'a [[u8; 4]],
}

impl<'a> Page<'a> {
    pub fn new(bytes: &'a [u8; SIZE]) -> Self {
        let page = Self { bytes, pointers: &[] };
        Self { pointers: bytes[POINTERS..page.u16(POINTERS_END).into()].as_chunks().0, ..page }
    }

    pub fn step(&self, key: u128) -> Step {
        let flags = self.u16(FLAGS);
        let right = Some(u32::from_ne_bytes(self.array(RIGHT_SIBLING))).filter(|block| *block != 0);
        if flags & DELETED_OR_HALF_DEAD != 0 {
            return Step::Go(right.expect("the last page of an index level is deleted"));
        }
        // Every page but the last of its level starts with the highest key that it may hold.
        // A higher one has moved right since its parent was read.
        let first = usize::from(right.is_some());
        if let Some(block) = right.filter(|_| self.key(0) < key) {
            return Step::Go(block);
        }
        if flags & LEAF == 0 {
            // The first child has no key, and takes all that is below the second's.
            let child = self.first_not_below(key, first + 1) - 1;
            let (block, _) = pgrx::itemptr::item_pointer_get_both(self.place(self.entry(child)));
            return Step::Go(block);
        }
        let mut places = Vec::new();
        let from = self.first_not_below(key, first);
        for i in (from..self.pointers.len()).take_while(|&i| self.key(i) == key) {
            if !self.is_dead(i) {
                self.add_places(self.entry(i), &mut places);
            }
        }
        Step::Leaf { places, more: right.filter(|_| self.key(0) == key) }
    }

    /// Each round reads all the keys that three steps of a binary search could, so that their cache
    /// misses overlap. The insert that follows then finds its own steps cached.
    fn first_not_below(&self, key: u128, mut low: usize) -> usize {
        let mut high = self.pointers.len();
        while high - low >= 8 {
            // Each part runs from its start up to the key before the next start.
            let mut starts = [low, 0, 0, 0, 0, 0, 0, 0, high + 1];
            for (i, reach) in [(4, 4), (2, 2), (6, 2), (1, 1), (3, 1), (5, 1), (7, 1)] {
                starts[i] = (starts[i - reach] + starts[i + reach]).div_ceil(2);
            }
            let part = starts[1..8].iter().filter(|&&start| self.key(start - 1) < key).count();
            (low, high) = (starts[part], starts[part + 1] - 1);
        }
        low + (low..high).filter(|&i| self.key(i) < key).count()
    }

    fn add_places(&self, entry: usize, places: &mut Vec<ItemPointerData>) {
        let place = self.place(entry);
        if self.u16(entry + size_of_val(&place)) & HAS_LIST == 0 {
            return places.push(place);
        }
        let list = entry + usize::from(place.ip_blkid.bi_lo);
        let length = usize::from(place.ip_posid & LIST_LENGTH);
        places.extend((0..length).map(|i| self.place(list + i * size_of_val(&place))));
    }

    /// A line pointer is 15 bits of offset, 2 of state and 15 of length.
    fn entry(&self, i: usize) -> usize {
        let pointer = u32::from_ne_bytes(self.pointers[i]) as usize;
        if cfg!(target_endian = "little") { pointer & 0x7fff } else { pointer >> 17 }
    }

    fn is_dead(&self, i: usize) -> bool {
        u32::from_ne_bytes(self.pointers[i]) >> 15 & 3 == pg_sys::LP_DEAD
    }

    fn key(&self, i: usize) -> u128 {
        u128::from_be_bytes(self.array(self.entry(i) + KEY))
    }

    fn place(&self, at: usize) -> ItemPointerData {
        let ip_blkid = BlockIdData { bi_hi: self.u16(at), bi_lo: self.u16(at + 2) };
        ItemPointerData { ip_blkid, ip_posid: self.u16(at + 4) }
    }

    fn u16(&self, at: usize) -> u16 {
        u16::from_ne_bytes(self.array(at))
    }

    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.bytes[at..].first_chunk().expect("an index page is corrupt")
    }
}
