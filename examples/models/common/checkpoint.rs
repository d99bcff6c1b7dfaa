//! A model's weights, in one safetensors file or in several.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use oparg::{DataType, Device, Tensor};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde_json::Value;

use super::Result;
use super::files::Files;

const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// It reads a tensor only when asked, so a model need not fit in the host's memory.
pub(crate) struct Checkpoint {
    shards: Vec<Shard>,
    /// What some checkpoints put before the names.
    prefix: &'static str,
}

struct Shard {
    path: PathBuf,
    file: File,
    header: Metadata,
    /// Where the tensors' bytes start.
    start: u64,
}

impl Checkpoint {
    pub(crate) fn open(files: &Files, prefix: &'static str) -> Result<Self> {
        let exists = |name| files.path(name).is_ok_and(|path| path.exists());
        let names =
            if !exists(WHOLE) && exists(INDEX) { files.parse(INDEX, shard_names)? } else { [WHOLE.into()].into() };
        let open = |name: &String| {
            let path = files.path(name)?;
            let explain = |error| files.with_advice(name, format!("cannot use {}: {error}", path.display()).into());
            Shard::open(&path).map_err(explain)
        };
        Ok(Self { shards: names.iter().map(open).collect::<Result<_>>()?, prefix })
    }

    /// The tensor of this name and these dims, in the dtype that it is stored in.
    pub(crate) fn tensor(&self, device: &Device, name: &str, dims: &[usize]) -> Result<Tensor> {
        let find = |name: &str| self.shards.iter().find_map(|shard| Some((shard, shard.header.info(name)?)));
        let found = find(&format!("{}{name}", self.prefix)).or_else(|| find(name));
        let (shard, info) = found
            .ok_or_else(|| format!("there is no `{name}` in {} or its other shards", self.shards[0].path.display()))?;
        let refuse =
            |complaint: String| Err(format!("cannot use {}: `{name}` {complaint}", shard.path.display()).into());
        let dtype = match info.dtype {
            Dtype::F32 => DataType::F32,
            Dtype::F16 => DataType::F16,
            Dtype::BF16 => DataType::BF16,
            other => return refuse(format!("must be F32, F16 or BF16, but is {other}")),
        };
        if info.shape != dims {
            return refuse(format!("must have dims {dims:?}, but has {:?}", info.shape));
        }
        let (first, end) = info.data_offsets;
        let mut bytes = vec![0; end - first];
        shard.file.read_exact_at(&mut bytes, shard.start + first as u64)?;
        Ok(device.tensor_from_bytes(dtype, dims, &bytes)?)
    }
}

fn shard_names(index: &[u8]) -> Result<BTreeSet<String>> {
    let index: Value = serde_json::from_slice(index)?;
    let places = index["weight_map"].as_object().filter(|map| !map.is_empty()).ok_or("it has no `weight_map`")?;
    let name = |place: &Value| match place.as_str() {
        Some(name) if !name.contains('/') => Ok(name.into()),
        _ => Err(format!("each place in `weight_map` must be a file beside it, but one is {place}").into()),
    };
    places.values().map(name).collect()
}

impl Shard {
    /// The file has the length of its header in 8 bytes, that header, and then the tensors.
    fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let (size, mut length) = (file.metadata()?.len(), [0; 8]);
        file.read_exact_at(&mut length, 0)?;
        let start = u64::from_le_bytes(length).saturating_add(8);
        if start > size {
            return Err("it is no safetensors file, or is cut short".into());
        }
        let mut header = vec![0; start as usize - 8];
        file.read_exact_at(&mut header, 8)?;
        let header: Metadata = serde_json::from_slice(&header)?;
        if size - start != header.data_len() as u64 {
            return Err(format!("its tensors take {} bytes, but it has {}", header.data_len(), size - start).into());
        }
        Ok(Self { path: path.into(), file, header, start })
    }
}

#[test]
fn finds_tensors_in_shards_and_names_what_is_wrong() -> Result<()> {
    let (folder, host) = (tempfile::tempdir()?, Device::new("host")?);
    for (shard, name, value) in [("one", "a", 1f32), ("two", "model.b", 2.0)] {
        let bytes = value.to_le_bytes();
        let view = safetensors::tensor::TensorView::new(Dtype::F32, vec![1], &bytes)?;
        std::fs::write(folder.path().join(shard), safetensors::serialize([(name, view)], None)?)?;
    }
    std::fs::write(folder.path().join(INDEX), r#"{"weight_map": {"a": "one", "model.b": "two"}}"#)?;
    let files = Files::named(folder.path())?;
    let checkpoint = Checkpoint::open(&files, "model.")?;
    assert_eq!(checkpoint.tensor(&host, "b", &[1])?.to_vec::<f32>()?, [2.0]);
    assert!(
        checkpoint.tensor(&host, "a", &[2]).is_err_and(|error| error.to_string().contains("dims [2], but has [1]"))
    );
    assert!(checkpoint.tensor(&host, "c", &[1]).is_err_and(|error| error.to_string().contains("`c`")));

    let whole = std::fs::read(folder.path().join("two"))?;
    std::fs::write(folder.path().join("two"), &whole[..whole.len() - 1])?;
    assert!(
        Checkpoint::open(&files, "model.")
            .is_err_and(|error| error.to_string().contains("two: its tensors take 4 bytes"))
    );
    Ok(())
}
