//! Finds ONNX Runtime's shared library, and gets it from Microsoft's wheel on the first run.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use tracing::info;

use crate::config::Device;

const VERSION: &str = "1.31.1";
const REMEDY: &str =
    "set runtime.library (HYPERSPAN__RUNTIME__LIBRARY) to a libonnxruntime of 1.24 or later";

struct Wheel {
    package: &'static str,
    platform: &'static str,
    sha256: &'static str,
}

impl Wheel {
    fn for_device(device: Device) -> Result<Self> {
        let (package, platform, sha256) = match (device, OS, ARCH) {
            (Device::Cpu, "linux", "x86_64") => (
                "onnxruntime",
                "manylinux_2_28_x86_64",
                "1f3dea47f2f0e5117c2404cea7d21fd253ae7836a3bf167a501cdfbb2600d536",
            ),
            (Device::Cpu, "linux", "aarch64") => (
                "onnxruntime",
                "manylinux_2_28_aarch64",
                "0b9a492176886992e0e875f06bc0367e333f5fff11711a2d642e18b02f3009cc",
            ),
            (Device::Cpu, "macos", "aarch64") => (
                "onnxruntime",
                "macosx_14_0_arm64",
                "96dd2564b10ea7153ad9c207e7cd8e5917cb3ba521e0e0a62ac03486fdc8d56c",
            ),
            (Device::Cuda(_), "linux", "x86_64") => (
                "onnxruntime-gpu",
                "manylinux_2_28_x86_64",
                "05d548956197b9d01f59b625de740e0d6be3593f874e241a12dc0362650ecdf7",
            ),
            _ => bail!("there is no pinned ONNX Runtime for {device} on {OS} {ARCH}; {REMEDY}"),
        };
        Ok(Self { package, platform, sha256 })
    }

    /// The folder appears in one step, so processes that start together never see half of it.
    fn unpack_libraries(&self, cache: &Path, folder: &Path) -> Result<()> {
        fs::create_dir_all(cache).with_context(|| cache.display().to_string())?;
        let scratch = tempfile::tempdir_in(cache).with_context(|| cache.display().to_string())?;
        let [pin, wheel, libraries] =
            ["pin.txt", "wheel", "libraries"].map(|name| scratch.path().join(name));
        fs::write(&pin, format!("{}=={VERSION} --hash=sha256:{}\n", self.package, self.sha256))?;
        let pip = Command::new("python3")
            .args([
                "-I",
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--no-compile",
                "--no-input",
                "--no-user",
            ])
            // The library does not use Python, so one wheel serves whichever version is installed.
            .args(["--only-binary=:all:", "--python-version=3.12", "--platform", self.platform])
            .args(["--require-hashes".as_ref(), "--requirement".as_ref(), pin.as_os_str()])
            .args(["--target".as_ref(), wheel.as_os_str()])
            .output()
            .context("cannot run python3")?;
        ensure!(
            pip.status.success(),
            "pip failed: {}",
            String::from_utf8_lossy(&pip.stderr).trim()
        );
        fs::create_dir(&libraries)?;
        for entry in fs::read_dir(wheel.join("onnxruntime/capi"))? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"libonnxruntime") {
                fs::rename(entry.path(), libraries.join(entry.file_name()))?;
            }
        }
        match fs::rename(libraries, folder) {
            Err(error) if !folder.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

pub fn locate(configured: Option<&Path>, device: Device) -> Result<PathBuf> {
    if device != Device::Cpu {
        // SAFETY: NVIDIA's driver library does nothing on loading that this process relies on.
        let driver = unsafe { libloading::Library::new("libcuda.so.1") };
        ensure!(
            driver.is_ok(),
            "cannot use {device}: NVIDIA's driver (libcuda.so.1) is not installed"
        );
    }
    if let Some(path) = configured {
        return path.canonicalize().with_context(|| format!("runtime.library {}", path.display()));
    }
    let wheel = Wheel::for_device(device)?;
    let cache =
        dirs::cache_dir().with_context(|| format!("this user has no cache folder; {REMEDY}"))?;
    let cache = cache.join("hyperspan");
    let folder = cache.join(format!("{}-{VERSION}-{}", wheel.package, wheel.platform));
    if !folder.exists() {
        info!("first run: getting {} {VERSION} with pip into {}", wheel.package, folder.display());
        (wheel.unpack_libraries(&cache, &folder)).with_context(|| {
            format!("cannot get ONNX Runtime; install Python's pip, or {REMEDY}")
        })?;
    }
    Ok(folder.join(match OS {
        "macos" => format!("libonnxruntime.{VERSION}.dylib"),
        _ => format!("libonnxruntime.so.{VERSION}"),
    }))
}
