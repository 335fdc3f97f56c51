//! A SQL value that knows its type.

use idem_rules::time::{Span, Time};
use pgrx::pg_sys::{self, Oid};
use pgrx::varlena;

/// Reading a datum as another type than its own is a bug in idem, and raises an internal error.
#[derive(Clone, Copy)]
pub struct Datum {
    pub(super) raw: pg_sys::Datum,
    /// The type, and [`IS_NULL`]. With only two fields, a datum is passed in registers.
    tag: u64,
}

const IS_NULL: u64 = 1 << 32;

impl Datum {
    /// Fits a column of any type.
    pub const NULL: Self = Self { raw: pg_sys::Datum::null(), tag: IS_NULL };

    /// # Safety
    /// Unless `null`, `raw` is a valid value of `ty` for as long as the datum is used.
    pub(super) unsafe fn new(raw: pg_sys::Datum, null: bool, ty: Oid) -> Self {
        Self { raw, ..if null { Self::null(ty) } else { Self::of(raw, ty) } }
    }

    pub fn null(ty: Oid) -> Self {
        Self { tag: IS_NULL | u64::from(ty.to_u32()), ..Self::NULL }
    }

    fn of(raw: impl Into<pg_sys::Datum>, ty: Oid) -> Self {
        Self { raw: raw.into(), tag: ty.to_u32().into() }
    }

    pub(super) fn ty(&self) -> Oid {
        Oid::from_u32(self.tag as u32)
    }

    /// `bytes` must be valid in the server's encoding.
    pub fn text(bytes: impl AsRef<[u8]>) -> Self {
        Self::of(allocate_varlena(bytes.as_ref()), pg_sys::TEXTOID)
    }

    pub fn bytea(bytes: impl AsRef<[u8]>) -> Self {
        Self::of(allocate_varlena(bytes.as_ref()), pg_sys::BYTEAOID)
    }

    pub fn bigint(number: i64) -> Self {
        Self::of(number, pg_sys::INT8OID)
    }

    pub fn uuid(bytes: [u8; 16]) -> Self {
        Self::of(allocate(bytes), pg_sys::UUIDOID)
    }

    pub fn is_null(&self) -> bool {
        self.tag & IS_NULL != 0
    }

    pub fn is_of(&self, ty: Oid) -> bool {
        !self.is_null() && self.ty() == ty
    }

    pub(super) fn fits(&self, ty: Oid) -> bool {
        self.is_null() || self.ty() == ty
    }

    pub(super) fn get(&self, ty: Oid) -> Option<pg_sys::Datum> {
        assert!(self.fits(ty), "a value has an unexpected type");
        (!self.is_null()).then_some(self.raw)
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.get(pg_sys::BOOLOID).map(|raw| raw.value() != 0)
    }

    pub fn as_i32(&self) -> Option<i32> {
        self.get(pg_sys::INT4OID).map(|raw| raw.value() as i32)
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.get(pg_sys::INT8OID).map(|raw| raw.value() as i64)
    }

    pub fn as_time(&self) -> Option<Time> {
        self.get(pg_sys::TIMESTAMPTZOID).map(|raw| Time(raw.value() as i64))
    }

    pub fn as_span(&self) -> Option<Span> {
        let raw = self.get(pg_sys::INTERVALOID)?;
        // SAFETY: an interval datum points to an `Interval`.
        let interval = unsafe { raw.cast_mut_ptr::<pg_sys::Interval>().read_unaligned() };
        Some(Span::from_interval(interval.month, interval.day, interval.time))
    }

    pub fn as_uuid(&self) -> Option<[u8; 16]> {
        // SAFETY: a uuid datum points to 16 bytes.
        self.get(pg_sys::UUIDOID).map(|raw| unsafe { *raw.cast_mut_ptr() })
    }

    fn varlena(&self) -> Option<pg_sys::Datum> {
        let types = [pg_sys::TEXTOID, pg_sys::BYTEAOID, pg_sys::JSONBOID];
        assert!(types.iter().any(|&ty| self.fits(ty)), "a value is not text, bytea or jsonb");
        (!self.is_null()).then_some(self.raw)
    }

    /// The content of a text or bytea.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: `varlena` has checked the type.
        self.varlena().map(|raw| unsafe { content(raw) })
    }

    /// The bytes in a text, bytea or jsonb, found without reading or decompressing it.
    pub fn size(&self) -> Option<usize> {
        // SAFETY: `varlena` has checked the type.
        self.varlena().map(|raw| unsafe { pg_sys::toast_raw_datum_size(raw) } - pg_sys::VARHDRSZ)
    }
}

/// The bytes of a varlena after its header, detoasted into the current memory context if need be.
///
/// # Safety
/// `raw` points to a varlena, and the result is used no longer than that and the context last.
pub(super) unsafe fn content<'a>(raw: pg_sys::Datum) -> &'a [u8] {
    // SAFETY: as the caller vouches.
    unsafe {
        let mut value = raw.cast_mut_ptr::<pg_sys::varlena>();
        if varlena::varatt_is_1b_e(value) || varlena::varatt_is_4b_c(value) {
            value = pg_sys::pg_detoast_datum_packed(value);
        }
        varlena::varlena_to_byte_slice(value)
    }
}

fn allocate<T: Copy>(value: T) -> *mut T {
    // SAFETY: palloc returns aligned room for a `T`, or raises an error.
    unsafe {
        let place = pg_sys::palloc(size_of::<T>()).cast::<T>();
        place.write(value);
        place
    }
}

/// The copy is aligned for any type.
pub(super) fn allocate_copy(bytes: &[u8]) -> *mut u8 {
    // SAFETY: palloc returns that many bytes, or raises an error.
    unsafe {
        let place = pg_sys::palloc(bytes.len()).cast::<u8>();
        place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        place
    }
}

fn allocate_varlena(bytes: &[u8]) -> *mut pg_sys::varlena {
    let size = pg_sys::VARHDRSZ + bytes.len();
    // SAFETY: palloc returns `size` bytes, and refuses any size that the header could not hold.
    unsafe {
        let place = pg_sys::palloc(size).cast::<u8>();
        varlena::set_varsize_4b(place.cast(), size as i32);
        place.add(pg_sys::VARHDRSZ).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        place.cast()
    }
}

impl Default for Datum {
    fn default() -> Self {
        Self::NULL
    }
}

impl From<bool> for Datum {
    fn from(value: bool) -> Self {
        Self::of(value, pg_sys::BOOLOID)
    }
}

impl From<i32> for Datum {
    fn from(value: i32) -> Self {
        Self::of(value, pg_sys::INT4OID)
    }
}

impl From<u64> for Datum {
    fn from(count: u64) -> Self {
        Self::of(count.min(i64::MAX as u64), pg_sys::INT8OID)
    }
}

impl From<Time> for Datum {
    fn from(time: Time) -> Self {
        Self::of(time.0, pg_sys::TIMESTAMPTZOID)
    }
}

impl From<Span> for Datum {
    fn from(span: Span) -> Self {
        // PostgreSQL 14 cannot print, and so cannot dump, more than 2^31 hours.
        let day = Span::seconds(86_400).0;
        let interval =
            pg_sys::Interval { time: span.0 % day, day: (span.0 / day) as i32, month: 0 };
        Self::of(allocate(interval), pg_sys::INTERVALOID)
    }
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}
