//! Building rows and arrays, and taking them apart.

use super::{Cleanup, Datum};
use idem_rules::value::{Dimension, MAX_BYTES, MAX_VALUES};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, Oid};
use std::ptr::null_mut;

/// Rows with no more columns than this are built without allocating.
const NARROW: usize = 20;

#[derive(Clone, Copy)]
pub struct Type {
    pub oid: Oid,
    pub(super) modifier: i32,
}

/// The columns of a descriptor, dropped ones included.
///
/// # Safety
/// `desc` outlives the result.
pub(super) unsafe fn attributes<'a>(
    desc: pg_sys::TupleDesc,
) -> &'a [pg_sys::FormData_pg_attribute] {
    // SAFETY: a descriptor ends in `natts` attributes, which in 18 follow as many compact ones.
    unsafe {
        let count = (*desc).natts as usize;
        #[cfg(feature = "pg18")]
        let first = (*desc).compact_attrs.as_ptr().add(count).cast();
        #[cfg(not(feature = "pg18"))]
        let first = (*desc).attrs.as_ptr();
        std::slice::from_raw_parts(first, count)
    }
}

/// Whether there is a field of the right type for each column. A dropped one has no type.
///
/// # Safety
/// `desc` is a descriptor.
pub(super) unsafe fn fit(fields: &[Datum], desc: pg_sys::TupleDesc) -> bool {
    // SAFETY: as the caller vouches.
    let columns = unsafe { attributes(desc) };
    columns.len() == fields.len()
        && columns.iter().zip(fields).all(|(column, field)| field.fits(column.atttypid))
}

/// # Safety
/// `raw` is a composite datum.
pub(super) unsafe fn tuple(raw: pg_sys::Datum) -> pg_sys::HeapTupleData {
    // SAFETY: a detoasted composite is a tuple header that starts with its length.
    unsafe {
        let header = pg_sys::pg_detoast_datum(raw.cast_mut_ptr());
        let t_len = pgrx::varlena::varsize_4b(header) as u32;
        pg_sys::HeapTupleData { t_len, t_data: header.cast(), ..Default::default() }
    }
}

impl Type {
    pub fn new(oid: Oid) -> Self {
        Self { oid, modifier: -1 }
    }

    pub fn of(datum: &Datum) -> Self {
        Self::new(datum.ty())
    }

    /// # Safety
    /// `tuple` came from [`tuple`].
    pub(super) unsafe fn of_tuple(tuple: &pg_sys::HeapTupleData) -> Self {
        // SAFETY: a composite datum's header names its exact type.
        let own = unsafe { (*tuple.t_data).t_choice.t_datum };
        Self { oid: own.datum_typeid, modifier: own.datum_typmod }
    }

    /// Lends a composite type's descriptor. For any other type PostgreSQL raises an error.
    pub(super) fn describe<T>(self, use_it: impl FnOnce(pg_sys::TupleDesc) -> T) -> T {
        // SAFETY: the reference that the lookup takes is given back once, if it is counted.
        unsafe {
            let desc = pg_sys::lookup_rowtype_tupdesc(self.oid, self.modifier);
            let _release = Cleanup(|| {
                if (*desc).tdrefcount >= 0 {
                    pg_sys::DecrTupleDescRefCount(desc);
                }
            });
            use_it(desc)
        }
    }

    /// A row of this type, with a field for every column.
    pub fn row(self, fields: &[Datum]) -> Result<Datum> {
        let mut narrow = ([pg_sys::Datum::null(); NARROW], [true; NARROW]);
        let mut wide;
        let (values, nulls) = if fields.len() <= NARROW {
            (&mut narrow.0[..], &mut narrow.1[..])
        } else {
            wide = split(fields);
            (&mut wide.0[..], &mut wide.1[..])
        };
        for (i, field) in fields.iter().enumerate() {
            (values[i], nulls[i]) = (field.raw, field.is_null());
        }
        // SAFETY: the values are checked against the descriptor before the tuple is formed.
        self.describe(|desc| unsafe {
            if !fit(fields, desc) {
                return Err(Error::VersionMismatch);
            }
            let tuple = pg_sys::heap_form_tuple(desc, values.as_mut_ptr(), nulls.as_mut_ptr());
            Ok(Datum::new(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data), false, self.oid))
        })
    }

    /// A one-dimensional array of this type.
    pub fn list(self, items: &[Datum]) -> Datum {
        self.array(&[Dimension { lower: 1, length: items.len() as i32 }], items)
    }

    /// An array of this type.
    pub(super) fn array(self, dimensions: &[Dimension], items: &[Datum]) -> Datum {
        let mut lengths: Vec<i32> = dimensions.iter().map(|d| d.length).collect();
        let mut lowers: Vec<i32> = dimensions.iter().map(|d| d.lower).collect();
        let (mut values, mut nulls) = split(items);
        let rank = dimensions.len() as i32;
        assert!(items.iter().all(|item| item.fits(self.oid)), "an element has an unexpected type");
        // SAFETY: there are as many items as the dimensions say, each of the element type.
        unsafe {
            assert_eq!(pg_sys::ArrayGetNItems(rank, lengths.as_ptr()) as usize, items.len());
            let element = &*pg_sys::lookup_type_cache(self.oid, 0);
            let array = pg_sys::construct_md_array(
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
                rank,
                lengths.as_mut_ptr(),
                lowers.as_mut_ptr(),
                self.oid,
                element.typlen.into(),
                element.typbyval,
                element.typalign,
            );
            Datum::new(array.into(), false, pg_sys::get_array_type(self.oid))
        }
    }
}

/// Raises an error if this much is too much to convert.
pub(super) fn check_size(values: usize, bytes: usize) {
    if values > MAX_VALUES || bytes > MAX_BYTES {
        pgrx::ereport!(
            ERROR,
            pgrx::PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            "value is too large for idem",
            format!("The limits are {MAX_VALUES} elements and {MAX_BYTES} bytes of text.")
        );
    }
}

pub(super) fn split(datums: &[Datum]) -> (Vec<pg_sys::Datum>, Vec<bool>) {
    datums.iter().map(|datum| (datum.raw, datum.is_null())).unzip()
}

/// # Safety
/// `tuple` has the shape of `desc`, and outlives the result.
pub(super) unsafe fn deform(tuple: pg_sys::HeapTuple, desc: pg_sys::TupleDesc) -> Vec<Datum> {
    // SAFETY: there is room for every column, and each value has its column's type.
    unsafe {
        let columns = attributes(desc);
        let (mut values, mut nulls) = (vec![0.into(); columns.len()], vec![true; columns.len()]);
        pg_sys::heap_deform_tuple(tuple, desc, values.as_mut_ptr(), nulls.as_mut_ptr());
        (0..columns.len()).map(|i| Datum::new(values[i], nulls[i], columns[i].atttypid)).collect()
    }
}

impl Datum {
    /// The fields of a row, with their names. Dropped columns are left out.
    pub fn fields(&self) -> Option<Vec<(Vec<u8>, Datum)>> {
        self.take_apart(|columns, fields| {
            let mut named = Vec::with_capacity(fields.len());
            let fields = columns.iter().zip(fields).filter(|(column, _)| !column.attisdropped);
            named.extend(fields.map(|(column, field)| (name(&column.attname).into(), field)));
            named
        })
    }

    /// The fields of a row, dropped ones included.
    pub(super) fn columns(&self) -> Vec<Datum> {
        self.take_apart(|_, fields| fields).unwrap_or_default()
    }

    fn take_apart<T>(
        &self,
        use_them: impl FnOnce(&[pg_sys::FormData_pg_attribute], Vec<Datum>) -> T,
    ) -> Option<T> {
        // SAFETY: the type is checked first.
        unsafe {
            let raw = self.get(self.ty())?;
            assert!(pg_sys::type_is_rowtype(self.ty()), "a value is not a row");
            let mut tuple = tuple(raw);
            let ty = Type::of_tuple(&tuple);
            Some(ty.describe(|desc| use_them(attributes(desc), deform(&mut tuple, desc))))
        }
    }

    pub fn elements(&self) -> Option<Vec<Datum>> {
        self.as_array().map(|(_, elements)| elements)
    }

    pub(super) fn as_array(&self) -> Option<(Vec<Dimension>, Vec<Datum>)> {
        // SAFETY: the type is checked first. An array's header is followed by its lengths and its
        // lower bounds, and `deconstruct_array` returns `count` values and flags.
        unsafe {
            let raw = self.get(self.ty())?;
            assert_ne!(pg_sys::get_base_element_type(self.ty()), Oid::INVALID, "not an array");
            let array = pg_sys::pg_detoast_datum(raw.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let (rank, oid) = ((*array).ndim as usize, (*array).elemtype);
            let bounds = std::slice::from_raw_parts(array.add(1).cast::<i32>(), 2 * rank);
            let dimensions =
                (0..rank).map(|i| Dimension { length: bounds[i], lower: bounds[rank + i] });

            check_size(pg_sys::ArrayGetNItems(rank as i32, bounds.as_ptr()) as usize, 0);
            let element = &*pg_sys::lookup_type_cache(oid, 0);
            let (mut values, mut nulls, mut count) = (null_mut(), null_mut(), 0);
            pg_sys::deconstruct_array(
                array,
                oid,
                element.typlen.into(),
                element.typbyval,
                element.typalign,
                &mut values,
                &mut nulls,
                &mut count,
            );
            let items = (0..count as usize).map(|i| Datum::new(*values.add(i), *nulls.add(i), oid));
            Some((dimensions.collect(), items.collect()))
        }
    }
}

pub(super) fn name(name: &pg_sys::NameData) -> &[u8] {
    // SAFETY: a name ends in a zero byte.
    unsafe { std::ffi::CStr::from_ptr(name.data.as_ptr()).to_bytes() }
}
