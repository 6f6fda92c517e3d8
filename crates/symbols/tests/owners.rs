//! Whose code a frame is in.

use kernelscope_symbols::Owner::{Driver, Installed, User};
use kernelscope_symbols::{Frame, ObjectFile, Owner, Symbolizer, source_hash};
use std::fs;
use tempfile::TempDir;

const KEY: &str = "cxk2mwq5hfzv7ty3ejr6uagobd4nlsip2mwq5hfzv7ty3ejr6uag";

/// A folder with a Python built in place, a conda environment, and a virtual environment that holds a project.
fn machine() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let launcher =
        "#!/usr/bin/python3\nsys.argv[0] = sys.argv[0].removesuffix('.exe')\nsys.exit(main())\n";
    for (path, text) in [
        ("cpython/Lib/os.py", ""),
        ("cpython/Lib/importlib/__init__.py", ""),
        ("conda/conda-meta/history", ""),
        ("project/pyvenv.cfg", ""),
        ("project/train.py", "print(1)\n"),
        ("project/os.py", ""),
        ("home/.local/bin/torchrun", launcher),
        ("home/bin/train", "#!/usr/bin/python3\nsys.exit(main())\n"),
    ] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn inside(root: &TempDir, path: &str) -> String {
    path.replacen('~', root.path().to_str().unwrap(), 1)
}

#[test]
fn python_files_are_the_users_unless_installed_or_generated() {
    let (root, mut symbolizer) = (machine(), Symbolizer::default());
    let users = [
        "~/project/train.py",
        "~/project/lib/model.py",
        "~/CL/train.py",
        "~/experiments/cub/train.py",
        "~/home/bin/train",
        "~/conda/work/train.py",
        "/usr/src/app/train.py",
        "/opt/app/train.py",
        "train.py",
        "<string>",
        "<stdin>",
        "<python-input-3>",
        "<ipython-input-2-9c1e>",
        "/tmp/ipykernel_71/12345.py",
    ];
    let installed = [
        "~/cpython/Lib/concurrent/futures/thread.py",
        "/gone/lib/python3.13t/threading.py",
        "~/project/lib/python3.12/site-packages/torch/_tensor.py",
        "/usr/local/lib/python3.10/dist-packages/a.py",
        "~/project/bin/pytest",
        "~/conda/bin/accelerate",
        "~/home/.local/bin/torchrun",
        "<frozen runpy>",
        "<eval_with_key>.4",
        "<pyopencl invoker for 'tick'>",
        &format!("/scratch/cache/xk/{KEY}.py"),
    ];
    for (files, owner) in [(&users[..], User), (&installed, Installed)] {
        for file in files {
            assert_eq!(symbolizer.python(&inside(&root, file), "f", None).owner, owner, "{file}");
        }
    }
    let mut hash = |file| symbolizer.python(&inside(&root, file), "f", None).source_hash;
    assert_eq!(
        hash("~/project/train.py"),
        Some(source_hash(&root.path().join("project/train.py")).unwrap())
    );
    assert_eq!(hash("~/cpython/Lib/os.py"), None);
}

#[test]
fn objects_are_the_users_unless_installed_or_a_drivers() {
    let (root, mut symbolizer) = (machine(), Symbolizer::default());
    for (path, owner) in [
        ("~/project/build/solver", User),
        ("~/project/lib/libcuda_kernels.so", User),
        ("~/project/python_bindings.so", User),
        ("~/cpython/python3.14t", Installed),
        ("~/conda/lib/libmagma.so", Installed),
        ("~/project/libtorch/lib/libtorch_cuda.so", Installed),
        ("/scratch/triton/ABC/__triton_launcher.cpython-312-x86_64-linux-gnu.so", Installed),
        ("/usr/lib/x86_64-linux-gnu/libcuda.so.580.1", Driver),
        ("~/site-packages/pyopencl/.libs/libOpenCL-1ef0e16e.so.1.0.0", Driver),
        ("~/home/.local/state/kernelscope/agent-0123456789abcdef.so", Driver),
    ] {
        let object = ObjectFile { path: inside(&root, path), ..ObjectFile::default() };
        assert_eq!(symbolizer.native(&object, None, &[1])[0][0].owner, owner, "{path}");
    }
}

fn finished(mut frames: Vec<Frame>) -> Vec<Owner> {
    Symbolizer::default().finish(&mut frames);
    frames.iter().map(|it| it.owner).collect()
}

#[test]
fn text_is_the_users_only_as_the_program() {
    let owners = |files: &[&str]| {
        finished(files.iter().map(|it| Symbolizer::default().python(it, "f", None)).collect())
    };
    let [package, spawn] = ["/site-packages/a.py", "/lib/python3.12/multiprocessing/spawn.py"];
    assert_eq!(owners(&["<string>", package, "<string>"]), [User, Installed, User]);
    assert_eq!(owners(&["/train.py", package, "<string>"]), [User, Installed, Installed]);
    let inductor = "/site-packages/torch/_inductor/runtime/triton_heuristics.py";
    assert_eq!(owners(&[package, inductor, "<string>"]), [Installed; 3]);
    assert_eq!(owners(&["<string>", spawn, "/train.py"]), [Installed, Installed, User]);
}

#[test]
fn a_static_cuda_runtime_is_the_drivers() {
    let owners = |functions: &[&str]| {
        let frame = |name: &&str| Frame {
            owner: if *name == "libcuda.so.1" { Driver } else { User },
            function: Some(name.to_string()).filter(|it| !it.is_empty()),
            library: Some(name.to_string()),
            ..Frame::default()
        };
        finished(functions.iter().map(frame).collect())
    };
    assert_eq!(
        owners(&["cudaWork", "cudaMemcpy", "", "libcuda.so.1"]),
        [User, Driver, Driver, Driver]
    );
    assert_eq!(
        owners(&["main", "cudaMalloc<float>", "cudaMalloc", "libcuda.so.1"]),
        [User, Driver, Driver, Driver]
    );
    assert_eq!(owners(&["cudaWork", "launch", "libcuda.so.1"]), [User, User, Driver]);
    assert_eq!(owners(&["main", "a::scale", "__device_stub__ZN1a5scaleEPf"])[..2], [User, Driver]);
    assert_eq!(owners(&["main", "run", "__device_stub__ZN1a5scaleEPf"])[..2], [User, User]);
}
