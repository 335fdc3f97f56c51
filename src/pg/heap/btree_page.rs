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

/// A line pointer: 15 bits of offset, 2 of state and 15 of length.
type Pointer = [u8; 4];

fn entry(pointer: Pointer) -> usize {
    let bits = u32::from_ne_bytes(pointer) as usize;
    if cfg!(target_endian = "little") { bits & 0x7fff } else { bits >> 17 }
}

fn is_dead(pointer: Pointer) -> bool {
    u32::from_ne_bytes(pointer) >> 15 & 3 == pg_sys::LP_DEAD
}

/// What a search does next.
pub enum Step {
    /// Down or to the right.
    Go(BlockNumber),
    /// The entries that this page has, and the page on which they may continue.
    Leaf { places: Vec<ItemPointerData>, more: Option<BlockNumber> },
}

pub struct Page<'a> {
    bytes: &'a [u8; SIZE],
    pointers: &'a [Pointer],
}

impl<'a> Page<'a> {
    pub fn new(bytes: &'a [u8; SIZE]) -> Self {
        let page = Self { bytes, pointers: &[] };
        Self { pointers: bytes[POINTERS..page.u16(POINTERS_END).into()].as_chunks().0, ..page }
    }

    pub fn step(&self, key: u128) -> Step {
        let flags = self.u16(FLAGS);
        if flags & LEAF != 0 {
            // A leaf is seldom cached. Its misses overlap here; in this search, and in the insert
            // that follows, they would come one by one.
            std::hint::black_box(self.bytes.iter().step_by(64).fold(0, |all, byte| all | byte));
        }
        let right = self.right();
        if flags & DELETED_OR_HALF_DEAD != 0 {
            return Step::Go(right.expect("the last page of an index level is deleted"));
        }
        // Every page but the last of its level starts with the highest key that it may hold.
        // A higher one has moved right since its parent was read.
        let first = usize::from(right.is_some());
        let highest = right.map(|block| (block, self.key(self.pointers[0])));
        if let Some((block, _)) = highest.filter(|(_, highest)| *highest < key) {
            return Step::Go(block);
        }
        if flags & LEAF == 0 {
            // The first child has no key, and takes all that is below the second's.
            let child = self.first_not_below(key, first + 1) - 1;
            return Step::Go(self.child(self.pointers[child]));
        }
        let mut places = Vec::new();
        let from = self.first_not_below(key, first);
        for &pointer in self.pointers[from..].iter().take_while(|it| self.key(**it) == key) {
            if !is_dead(pointer) {
                self.add_places(entry(pointer), &mut places);
            }
        }
        let more = highest.filter(|(_, highest)| *highest == key).map(|(block, _)| block);
        Step::Leaf { places, more }
    }

    /// The next page on the way to the last leaf, whatever the type of the keys.
    pub fn step_to_end(&self) -> Option<BlockNumber> {
        let last = self.pointers.last().filter(|_| self.u16(FLAGS) & LEAF == 0);
        self.right().or_else(|| last.map(|last| self.child(*last)))
    }

    fn right(&self) -> Option<BlockNumber> {
        Some(u32::from_ne_bytes(self.array(RIGHT_SIBLING))).filter(|block| *block != 0)
    }

    fn child(&self, pointer: Pointer) -> BlockNumber {
        pgrx::itemptr::item_pointer_get_both(self.place(entry(pointer))).0
    }

    fn first_not_below(&self, key: u128, from: usize) -> usize {
        from + self.pointers[from..].partition_point(|pointer| self.key(*pointer) < key)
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

    fn key(&self, pointer: Pointer) -> u128 {
        u128::from_be_bytes(self.array(entry(pointer) + KEY))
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
