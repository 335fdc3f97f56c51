//! What the catalogs say of a type that values are rebuilt in. A set asks once for all its rows.

use super::{Structure, structure};
use crate::pg::Type;
use crate::pg::composite::{attributes, name};
use pgrx::pg_sys::{self, Oid};

pub struct Plan {
    pub ty: Type,
    pub parts: Parts,
}

pub enum Parts {
    Domain(Box<Plan>),
    /// Each column's name and type. `None` for a dropped one.
    Record(Vec<Option<(Vec<u8>, Plan)>>),
    Array(Box<Plan>),
    Bytea,
    Text,
    Bigint,
    Integer,
    Scalar(Input),
}

pub struct Input {
    pub function: pg_sys::FmgrInfo,
    pub parameter: Oid,
    /// Whether the type, such as `real` or `date`, can round its input in silence.
    pub may_round: bool,
}

impl Plan {
    pub fn new(ty: Type) -> Self {
        let parts = match structure(ty.oid) {
            Structure::Domain => {
                let mut modifier = -1;
                // SAFETY: it only reads the catalogs.
                let oid = unsafe { pg_sys::getBaseTypeAndTypmod(ty.oid, &mut modifier) };
                Parts::Domain(Self::new(Type { oid, modifier }).into())
            }
            Structure::Record => Parts::Record(ty.describe(|desc| {
                // SAFETY: the descriptor is lent until this closure returns.
                unsafe { attributes(desc) }.iter().map(Self::column).collect()
            })),
            Structure::Array { element } => {
                Parts::Array(Self::new(Type { oid: element, ..ty }).into())
            }
            Structure::Scalar => match ty.oid {
                pg_sys::BYTEAOID => Parts::Bytea,
                pg_sys::TEXTOID => Parts::Text,
                pg_sys::INT8OID => Parts::Bigint,
                pg_sys::INT4OID => Parts::Integer,
                _ => Parts::Scalar(Input::new(ty)),
            },
        };
        Self { ty, parts }
    }

    fn column(column: &pg_sys::FormData_pg_attribute) -> Option<(Vec<u8>, Self)> {
        let ty = Type { oid: column.atttypid, modifier: column.atttypmod };
        (!column.attisdropped).then(|| (name(&column.attname).into(), Self::new(ty)))
    }
}

impl Input {
    fn new(ty: Type) -> Self {
        let (mut oid, mut parameter, mut function) =
            (Oid::INVALID, Oid::INVALID, Default::default());
        // SAFETY: these only read the catalogs.
        let by_value = unsafe {
            pg_sys::getTypeInputInfo(ty.oid, &mut oid, &mut parameter);
            pg_sys::fmgr_info(oid, &mut function);
            pg_sys::get_typbyval(ty.oid)
        };
        let may_round = by_value || ty.modifier >= 0 || ty.oid == pg_sys::NAMEOID;
        Self { function, parameter, may_round }
    }
}
