//! Finds ONNX Runtime's shared library, and gets it from its makers' wheels on the first run.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, mem};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use tracing::info;

use crate::config::Device;

const VERSION: &str = "1.31.1";
const REMEDY: &str =
    "set runtime.library (HYPERSPAN__RUNTIME__LIBRARY) to a libonnxruntime of 1.24 or later";
/// The folders of the wheels that hold libraries and their licences.
const KEPT_FOLDERS: [&str; 4] =
    ["onnxruntime", "onnxruntime/capi", "nvidia/cu13/lib", "nvidia/cudnn/lib"];
/// ONNX Runtime asks the system for these by name, which finds them once they are loaded.
const CUDA_LIBRARIES: [&str; 6] = [
    "libcudart.so.13",
    "libcublasLt.so.13",
    "libcublas.so.13",
    "libcurand.so.10",
    "libnvrtc.so.13",
    "libcudnn.so.9",
];

struct Wheels {
    name: &'static str,
    pins: &'static str,
    platforms: &'static [&'static str],
}

impl Wheels {
    fn for_device(device: Device) -> Result<Self> {
        let platforms: &[&str] = match (device, OS, ARCH) {
            (_, "linux", "x86_64") => {
                &["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64"]
            }
            (Device::Cpu, "linux", "aarch64") => &["manylinux_2_28_aarch64"],
            (Device::Cpu, "macos", "aarch64") => &["macosx_14_0_arm64"],
            _ => bail!("there is no pinned ONNX Runtime for {device} on {OS} {ARCH}; {REMEDY}"),
        };
        let (name, pins) = match device {
            Device::Cpu => ("onnxruntime", include_str!("wheels/cpu.txt")),
            Device::Cuda(_) => ("onnxruntime-gpu", include_str!("wheels/cuda.txt")),
        };
        Ok(Self { name, pins, platforms })
    }

    fn folder(&self, parent: &Path) -> PathBuf {
        parent.join(format!("{}-{VERSION}-{}", self.name, self.platforms[0]))
    }

    /// The folder appears in one step, so processes that start together never see half of it.
    fn unpack_libraries(&self, parent: &Path) -> Result<()> {
        fs::create_dir_all(parent).with_context(|| parent.display().to_string())?;
        let scratch = tempfile::tempdir_in(parent).with_context(|| parent.display().to_string())?;
        let [pins, unpacked, libraries] =
            ["pins.txt", "unpacked", "libraries"].map(|name| scratch.path().join(name));
        fs::write(&pins, self.pins)?;
        let pip = Command::new("python3")
            .args("-I -m pip install --no-deps --no-compile --no-input --no-user".split(' '))
            // The library does not use Python, so one wheel serves whichever version is installed.
            .args(["--only-binary=:all:", "--python-version=3.12"])
            .args(self.platforms.iter().flat_map(|platform| ["--platform", platform]))
            .args(["--require-hashes".as_ref(), "--requirement".as_ref(), pins.as_os_str()])
            .args(["--target".as_ref(), unpacked.as_os_str()])
            .output()
            .context("cannot run python3")?;
        ensure!(
            pip.status.success(),
            "pip failed: {}",
            String::from_utf8_lossy(&pip.stderr).trim()
        );
        fs::create_dir(&libraries)?;
        for folder in KEPT_FOLDERS.map(|name| unpacked.join(name)).iter().filter(|f| f.exists()) {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_library = name.starts_with("lib") && !name.ends_with(".a");
                if is_library || name == "LICENSE" || name == "ThirdPartyNotices.txt" {
                    fs::rename(entry.path(), libraries.join(name))?;
                }
            }
        }
        match fs::rename(libraries, self.folder(parent)) {
            Err(error) if !self.folder(parent).exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// The library to load, with all that it needs for the device.
pub fn locate(configured: Option<&Path>, device: Device) -> Result<PathBuf> {
    if device != Device::Cpu {
        load("libcuda.so.1".as_ref()).ok().with_context(|| {
            format!("cannot use {device}: NVIDIA's driver (libcuda.so.1) is not installed")
        })?;
    }
    let library = match configured {
        Some(path) => {
            path.canonicalize().with_context(|| format!("runtime.library {}", path.display()))?
        }
        None => obtain(device, None)?,
    };
    if device != Device::Cpu {
        let beside = CUDA_LIBRARIES.map(|name| library.with_file_name(name));
        beside.iter().filter(|path| path.exists()).try_for_each(|path| load(path))?;
    }
    Ok(library)
}

/// The pinned library under `parent`, or else beside the binary or in the user's cache.
pub fn obtain(device: Device, parent: Option<PathBuf>) -> Result<PathBuf> {
    let wheels = Wheels::for_device(device)?;
    let installed = || {
        let parent = env::current_exe().ok()?.ancestors().nth(2)?.join("lib/hyperspan");
        wheels.folder(&parent).exists().then_some(parent)
    };
    let parent = (parent.or_else(installed))
        .or_else(|| Some(dirs::cache_dir()?.join("hyperspan")))
        .with_context(|| format!("this user has no cache folder; {REMEDY}"))?;
    let folder = wheels.folder(&parent);
    if !folder.exists() {
        info!("first run: getting {} {VERSION} with pip into {}", wheels.name, folder.display());
        wheels.unpack_libraries(&parent).with_context(|| {
            format!("cannot get ONNX Runtime; install Python's pip, or {REMEDY}")
        })?;
    }
    Ok(folder.join(match OS {
        "macos" => format!("libonnxruntime.{VERSION}.dylib"),
        _ => format!("libonnxruntime.so.{VERSION}"),
    }))
}

/// It stays loaded until the process ends.
fn load(library: &Path) -> Result<()> {
    // SAFETY: NVIDIA's libraries do nothing on loading that this process relies on.
    let loaded = unsafe { Library::new(library) };
    loaded.map(mem::forget).with_context(|| format!("cannot load {}", library.display()))
}
