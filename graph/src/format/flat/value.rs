//! Each type of field in a FlatBuffer.

use oparg_tensor::DataType;

use super::{Encoded, Reader, Writer};
use crate::Uid;
use crate::format::names::{self, DTYPES};
use crate::format::{Parsed, Within};
use crate::limits::{self, MAX_FILE_BYTES, MAX_TENSORS};
use crate::node::modes::Mode;

pub(crate) trait Flat: Sized {
    /// The bytes that it takes in a vector. For a table or a string, that is an offset.
    const SIZE: usize = size_of::<u32>();
    /// How long a vector of these may be.
    const MAX_COUNT: usize = MAX_TENSORS;

    /// Reads the field or element at this position.
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self>;
    fn write(&self, writer: &mut Writer) -> Parsed<Encoded>;

    /// Writes a vector. This form is for tables and strings.
    fn write_all(elements: &[Self], writer: &mut Writer) -> Parsed<Encoded> {
        let mut offsets = Vec::with_capacity(elements.len());
        for (index, element) in elements.iter().enumerate() {
            if let Encoded::Offset(offset) = element.write(writer).at_index(index)? {
                offsets.push(offset);
            }
        }
        writer.vector(&offsets)
    }
}

macro_rules! scalars {
    ($($type:ty => $slot:ident, $max_count:expr;)*) => {$(
        impl Flat for $type {
            const SIZE: usize = size_of::<Self>();
            const MAX_COUNT: usize = $max_count;

            fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
                reader.scalar(at)
            }

            fn write(&self, _: &mut Writer) -> Parsed<Encoded> {
                Ok(Encoded::$slot(bytemuck::cast(*self)))
            }

            fn write_all(elements: &[Self], writer: &mut Writer) -> Parsed<Encoded> {
                writer.vector(elements)
            }
        }
    )*};
}

scalars! {
    u8 => Byte, MAX_FILE_BYTES;
    i32 => Word, MAX_TENSORS;
    f32 => Word, MAX_TENSORS;
    i64 => Long, MAX_TENSORS;
    f64 => Long, MAX_TENSORS;
}

impl Flat for bool {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        Ok(reader.scalar::<u8>(at)? != 0)
    }

    fn write(&self, _: &mut Writer) -> Parsed<Encoded> {
        Ok(Encoded::Byte((*self).into()))
    }
}

impl Flat for [u32; 3] {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        reader.scalar(at)
    }

    fn write(&self, _: &mut Writer) -> Parsed<Encoded> {
        Ok(Encoded::Triple(*self))
    }
}

impl Flat for Uid {
    const SIZE: usize = i64::SIZE;

    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        reader.scalar(at).map(Self)
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        self.0.write(writer)
    }

    fn write_all(uids: &[Self], writer: &mut Writer) -> Parsed<Encoded> {
        writer.vector(&uids.iter().map(|uid| uid.0).collect::<Vec<_>>())
    }
}

impl Flat for String {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        reader.string(at)
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        writer.string(self)
    }
}

impl<T: Mode> Flat for T {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        names::by_number(T::VARIANTS, reader.scalar::<i8>(at)?.into())
    }

    fn write(&self, _: &mut Writer) -> Parsed<Encoded> {
        Ok(Encoded::Byte(self.number()))
    }
}

impl Flat for Option<DataType> {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        names::by_number(DTYPES, reader.scalar::<i8>(at)?.into())
    }

    fn write(&self, _: &mut Writer) -> Parsed<Encoded> {
        Ok(Encoded::Byte(names::dtype_number(*self)? as u8))
    }
}

impl<T: Flat> Flat for Option<T> {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        T::read(reader, at).map(Some)
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        self.as_ref().map_or(Ok(Encoded::Absent), |value| value.write(writer))
    }
}

impl<T: Flat> Flat for Vec<T> {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        reader.vector(at)
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        limits::check(self.len(), T::MAX_COUNT, "entries")?;
        T::write_all(self, writer)
    }
}
