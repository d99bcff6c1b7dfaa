//! The C++ expression that names an instance, such as `axpy<float, 4>`.

use std::borrow::Cow;
use std::fmt;

use oparg_tensor::DataType;

use super::kernel::Code;
use super::variant::TemplateArg;
use crate::{Instance, Platform};

/// A toolkit kernel's types have their names in HIP.
impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.expression(Platform::Amd))
    }
}

impl Instance {
    pub(super) fn expression(&self, platform: Platform) -> String {
        let spell = |argument| match argument {
            TemplateArg::Type(dtype) => self.type_name(dtype, platform).into(),
            TemplateArg::Integer(value) => value.to_string().into(),
            TemplateArg::Bool(value) => value.to_string().into(),
            TemplateArg::Code(code) => Cow::Borrowed(code),
        };
        let arguments: Vec<Cow<'_, str>> = self.variant.arguments().map(spell).collect();
        let name = self.kernel.name;
        if arguments.is_empty() { name.into() } else { format!("{name}<{}>", arguments.join(", ")) }
    }

    /// The vendor's headers that a toolkit kernel's template arguments need.
    pub(super) fn toolkit_headers(&self, platform: Platform) -> Vec<&'static str> {
        let header = |argument| match argument {
            TemplateArg::Type(dtype) => vendor_type(dtype, platform).map(|(_, header)| header),
            _ => None,
        };
        self.variant.arguments().filter_map(header).collect()
    }

    fn type_name(&self, dtype: DataType, platform: Platform) -> &'static str {
        match (&self.kernel.code, dtype) {
            (Code::File(_), _) => vendor_type(dtype, platform).map_or(portable_type(dtype), |(name, _)| name),
            (_, DataType::F16) if !self.kernel.prelude => "__half",
            (_, DataType::BF16) if !self.kernel.prelude => "hip_bfloat16",
            _ => portable_type(dtype),
        }
    }
}

/// The toolkit's own type for a narrow float, and its header.
fn vendor_type(dtype: DataType, platform: Platform) -> Option<(&'static str, &'static str)> {
    Some(match (dtype, platform) {
        (DataType::F16, Platform::Nvidia) => ("__half", "cuda_fp16.h"),
        (DataType::BF16, Platform::Nvidia) => ("__nv_bfloat16", "cuda_bf16.h"),
        (DataType::F8E4M3, Platform::Nvidia) => ("__nv_fp8_e4m3", "cuda_fp8.h"),
        (DataType::F8E5M2, Platform::Nvidia) => ("__nv_fp8_e5m2", "cuda_fp8.h"),
        (DataType::F16, Platform::Amd) => ("__half", "hip/hip_fp16.h"),
        (DataType::BF16, Platform::Amd) => ("__hip_bfloat16", "hip/hip_bf16.h"),
        (DataType::F8E4M3, Platform::Amd) => ("__hip_fp8_e4m3", "hip/hip_fp8.h"),
        (DataType::F8E5M2, Platform::Amd) => ("__hip_fp8_e5m2", "hip/hip_fp8.h"),
        (DataType::F8E4M3Fnuz, Platform::Amd) => ("__hip_fp8_e4m3_fnuz", "hip/hip_fp8.h"),
        (DataType::F8E5M2Fnuz, Platform::Amd) => ("__hip_fp8_e5m2_fnuz", "hip/hip_fp8.h"),
        _ => return None,
    })
}

fn portable_type(dtype: DataType) -> &'static str {
    match dtype {
        DataType::Bool => "bool",
        DataType::I8 => "signed char",
        DataType::I16 => "short",
        DataType::I32 => "int",
        DataType::I64 => "long long",
        DataType::U16 => "unsigned short",
        DataType::U32 => "unsigned",
        DataType::U64 => "unsigned long long",
        DataType::F16 => "oparg::f16",
        DataType::BF16 => "oparg::bf16",
        DataType::F32 => "float",
        DataType::F64 => "double",
        DataType::F8E4M3 => "oparg::f8e4m3",
        DataType::F8E5M2 => "oparg::f8e5m2",
        DataType::F8E4M3Fnuz => "oparg::f8e4m3fnuz",
        DataType::F8E5M2Fnuz => "oparg::f8e5m2fnuz",
        DataType::F8E8M0 => "oparg::f8e8m0",
        // Types under a byte are handled as the bytes that they are packed in.
        _ => "unsigned char",
    }
}
