//! A kernel's parameter types, read from the table that `oparg/signature.h` puts in its binary.

use std::fmt;

use object::{Object, ObjectSection, ObjectSymbol};
use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::elf;

const FIELDS: usize = 8;
const ANY_BYTES: u32 = 254;

/// What a pointer points to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pointee {
    /// This dtype, or a vector of it such as `float4`.
    Of(DataType),
    /// `void` or a byte type, which takes any dtype.
    Bytes,
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub pointee: Pointee,
    pub constant: bool,
    pub alignment: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Pointer(Target),
    Number(DataType),
    View {
        target: Target,
        rank: usize,
        index: DataType,
    },
    TensorList {
        target: Target,
        capacity: usize,
    },
    Array {
        element: DataType,
        capacity: usize,
    },
    Struct,
    /// A ready binary gives only the size.
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub offset: usize,
    pub size: usize,
    pub ty: Type,
}

impl Parameter {
    pub(super) fn untyped((offset, size): (usize, usize)) -> Self {
        Self { offset, size, ty: Type::Unknown }
    }
}

pub(super) fn read(image: &[u8]) -> Result<Vec<Parameter>> {
    let file = elf(image)?;
    let table = file.symbol_by_name("oparg_signature").and_then(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        // A cubin's symbols count from their section, whose own address is then zero.
        section
            .data()
            .ok()?
            .get(symbol.address().checked_sub(section.address())? as usize..)?
            .get(..symbol.size() as usize)
    });
    let table =
        table.ok_or_else(|| Error::new(ErrorKind::Compile, "the compiled kernel lacks its table of parameters"))?;
    let mut end: usize = 0;
    // The first row only keeps the table from being empty or all zeros.
    let parameters = table.chunks_exact(4 * FIELDS).skip(1).map(|row| {
        let [form, size, alignment, code, constant, pointee_alignment, count, index] =
            bytemuck::pod_read_unaligned::<[u32; FIELDS]>(row);
        let dtype = |code: u32| DataType::ALL.get(code as usize).copied();
        let pointee = dtype(code).map_or(if code == ANY_BYTES { Pointee::Bytes } else { Pointee::Other }, Pointee::Of);
        let target = Target { pointee, constant: constant != 0, alignment: pointee_alignment as usize };
        let ty = match (form, dtype(code), dtype(index)) {
            (1, ..) => Type::Pointer(target),
            (2, Some(dtype), _) => Type::Number(dtype),
            (3, _, Some(index)) => Type::View { target, rank: count as usize, index },
            (4, ..) => Type::TensorList { target, capacity: count as usize },
            (5, Some(element), _) => Type::Array { element, capacity: count as usize },
            _ => Type::Struct,
        };
        let offset = end.next_multiple_of(alignment as usize);
        end = offset + size as usize;
        if alignment > 16 {
            return Err(Error::new(
                ErrorKind::InvalidLaunch,
                format!("a parameter is aligned to {alignment} bytes, over the limit of 16"),
            ));
        }
        Ok(Parameter { offset, size: size as usize, ty })
    });
    parameters.collect()
}

/// Checks our packing against the offsets and sizes that the binary itself states.
pub(super) fn confirm(parameters: &[Parameter], stated: &[(usize, usize)]) -> Result<()> {
    let packed: Vec<_> = parameters.iter().map(|parameter| (parameter.offset, parameter.size)).collect();
    if packed == stated {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Compile,
        format!("the binary puts its parameters at {stated:?} (offset, size), not at {packed:?}"),
    ))
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pointee = match self.pointee {
            Pointee::Of(dtype) => dtype.name(),
            Pointee::Bytes => "void",
            Pointee::Other => "struct",
        };
        write!(f, "{}{pointee}", if self.constant { "const " } else { "" })
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::Pointer(target) => write!(f, "{target}*"),
            Type::Number(dtype) => write!(f, "{dtype}"),
            Type::View { target, rank, index } => write!(f, "View<{target}, {rank}, {index}>"),
            Type::TensorList { target, capacity } => write!(f, "TensorList<{target}, {capacity}>"),
            Type::Array { element, capacity } => write!(f, "Array<{element}, {capacity}>"),
            Type::Struct => write!(f, "a struct of {} bytes", self.size),
            Type::Unknown => write!(f, "{} bytes at offset {}", self.size, self.offset),
        }
    }
}
