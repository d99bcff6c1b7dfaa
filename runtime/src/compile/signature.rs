//! A kernel's parameter types, read from the table that `oparg/signature.h` puts in its binary.

use std::fmt;

use object::{Object, ObjectSection, ObjectSymbol};
use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::{Binary, code_object, cubin, elf};
use crate::Platform;

const ANY_BYTES: u32 = 254;

/// What a pointer points to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pointee {
    /// This dtype, or a vector of it such as `float4`.
    Of(DataType),
    /// `void` or a byte type, which takes any dtype.
    Bytes,
    /// Its size is 0 if it is incomplete. It `holds` a dtype if all its members have that one.
    Struct { size: usize, holds: Option<DataType> },
    /// A struct where only a dtype will do.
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
    /// A pointer to such pointers.
    Table(Target),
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
    /// The tile header's.
    TensorMap {
        target: Target,
        rank: usize,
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

/// A field of a struct, or a variable or a part of one.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    /// It, or if it is an array its first element. The offset is within the struct or the variable.
    pub element: Parameter,
    /// All the elements of an array of any rank; 0 for what is no array.
    pub count: usize,
    /// An array's first dim.
    pub outermost: usize,
    pub constant: bool,
}

impl Member {
    pub(crate) fn size(&self) -> usize {
        self.element.size * self.count.max(1)
    }
}

/// The rows of a table in a binary.
fn table<const COLUMNS: usize>(image: &[u8], name: &str) -> Result<Vec<[u32; COLUMNS]>> {
    let file = elf(image)?;
    let bytes = file.symbol_by_name(name).and_then(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        // A cubin's symbols count from their section, whose own address is then zero.
        let start = symbol.address().checked_sub(section.address())? as usize;
        section.data().ok()?.get(start..)?.get(..symbol.size() as usize)
    });
    let bytes =
        bytes.ok_or_else(|| Error::new(ErrorKind::Compile, "the compiled kernel lacks its table of parameters"))?;
    Ok(bytes.chunks_exact(4 * COLUMNS).map(bytemuck::pod_read_unaligned).collect())
}

/// Reads a `Row` of `oparg/signature.h`.
fn parameter_at(offset: usize, row: [u32; 8]) -> Parameter {
    let [form, size, _, code, constant, pointee_alignment, count, index] = row;
    let (count, dtype) = (count as usize, |code: u32| DataType::ALL.get(code as usize).copied());
    let pointee = match dtype(code) {
        Some(dtype) => Pointee::Of(dtype),
        None if code == ANY_BYTES => Pointee::Bytes,
        None if matches!(form, 1 | 6) => Pointee::Struct { size: count, holds: dtype(index) },
        None => Pointee::Other,
    };
    let target = Target { pointee, constant: constant != 0, alignment: pointee_alignment as usize };
    let ty = match (form, dtype(code), dtype(index)) {
        (1, ..) => Type::Pointer(target),
        (2, Some(dtype), _) => Type::Number(dtype),
        (3, _, Some(index)) => Type::View { target, rank: count, index },
        (4, ..) => Type::TensorList { target, capacity: count },
        (5, Some(element), _) => Type::Array { element, capacity: count },
        (6, ..) => Type::Table(target),
        (7, ..) => Type::TensorMap { target, rank: count },
        _ => Type::Struct,
    };
    Parameter { offset, size: size as usize, ty }
}

/// The parameters of a kernel that was built from source.
pub(crate) fn read(binary: &Binary, platform: Platform) -> Result<Vec<Parameter>> {
    let (mut parameters, mut end, mut widest) = (Vec::new(), 0usize, 1);
    // The first row only keeps the table from being empty or all zeros.
    for row in table::<8>(&binary.image, "oparg_signature")?.into_iter().skip(1) {
        let alignment = (row[2] as usize).max(1);
        let parameter = parameter_at(end.next_multiple_of(alignment), row);
        (end, widest) = (parameter.offset + parameter.size, widest.max(alignment));
        parameters.push(parameter);
    }
    // A GPU aligns a parameter by its address, and the first parameter's may be a multiple of no more than 16.
    let may_move = widest > 16;
    let stated = match platform {
        Platform::Amd => code_object::parameter_layout(binary)?,
        Platform::Nvidia if may_move => cubin::parameter_layout(binary)?,
        _ => return Ok(parameters),
    };
    if may_move {
        parameters.iter_mut().zip(&stated).for_each(|(parameter, &(offset, _))| parameter.offset = offset);
    }
    let packed: Vec<_> = parameters.iter().map(|parameter| (parameter.offset, parameter.size)).collect();
    if packed != stated {
        let message = format!("the binary puts its parameters at {stated:?} (offset, size), not at {packed:?}");
        return Err(Error::new(ErrorKind::Compile, message));
    }
    Ok(parameters)
}

/// The table `oparg_fields` or `oparg_variables`.
pub(crate) fn members(image: &[u8], name: &str) -> Result<Vec<Member>> {
    let member = |[offset, count, outermost, constant, row @ ..]: [u32; 12]| Member {
        element: parameter_at(offset as usize, row),
        count: count as usize,
        outermost: outermost as usize,
        constant: constant != 0,
    };
    Ok(table(image, name)?.into_iter().map(member).collect())
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.count == 0 { self.element.fmt(f) } else { write!(f, "an array of {} × {}", self.count, self.element) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pointee = match self.pointee {
            Pointee::Of(dtype) => dtype.name(),
            Pointee::Bytes => "void",
            Pointee::Struct { holds: Some(dtype), .. } => &format!("struct of {dtype}"),
            Pointee::Struct { .. } | Pointee::Other => "struct",
        };
        write!(f, "{}{pointee}", if self.constant { "const " } else { "" })
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::Pointer(target) => write!(f, "{target}*"),
            Type::Table(target) => write!(f, "{target}**"),
            Type::Number(dtype) => write!(f, "{dtype}"),
            Type::View { target, rank, index } => write!(f, "View<{target}, {rank}, {index}>"),
            Type::TensorList { target, capacity } => write!(f, "TensorList<{target}, {capacity}>"),
            Type::Array { element, capacity } => write!(f, "Array<{element}, {capacity}>"),
            Type::TensorMap { target, rank } => write!(f, "tile::TensorMap<{target}, {rank}>"),
            Type::Struct => write!(f, "a struct of {} bytes", self.size),
            Type::Unknown => write!(f, "{} bytes at offset {}", self.size, self.offset),
        }
    }
}
