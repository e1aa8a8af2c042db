//! Truncated, empty and foreign files.

use std::io::{Cursor, Write};

use crate::support::{Case, Folder};

#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, message: &str) {
    let folder = Folder::new();
    folder.write("input.safetensors", contents);
    folder.assert_refuses("input.safetensors --op softmax", message);
}

fn archive_of(name: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive
        .start_file(name, zip::write::SimpleFileOptions::default())
        .unwrap();
    archive.write_all(b"something").unwrap();
    archive.finish().unwrap().into_inner()
}

fn safetensors_with(header: &str) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()
}

fn npy_with(shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n");
    let size = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &size[..], header.as_bytes()].concat()
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let folder = Folder::with_numpy_files();
    let files = ["c_order.npy", "attention.npz", "compressed.npz"].map(|name| folder.read(name));
    for file in files.into_iter().chain([Case::addition().bytes()]) {
        let whole = file.len();
        for length in [1, 4, 7, 8, 9, 10, 40, whole / 2, whole - 8, whole - 1] {
            assert_refused(&file[..length], "truncated");
        }
    }
}

#[test]
fn empty_and_foreign_files_are_named_for_what_they_are() {
    assert_refused("", "input.safetensors: the file is empty");
    for foreign in [
        &b"x,y\n1.0,2.0\n"[..],
        b"\x89PNG\r\n\x1a\n\0\0\0\r",
        &[0; 64],
        &[255; 64],
    ] {
        assert_refused(foreign, "this is not a safetensors, .npz or .npy file");
    }
    assert_refused(
        "version https://git-lfs.github.com/spec/v1",
        "run `git lfs pull`",
    );
    assert_refused(archive_of("model/data.pkl"), "this is a PyTorch pickle");
    assert_refused(
        archive_of("notes.txt"),
        "not a .npz file: it holds \"notes.txt\"",
    );
}

#[test]
fn headers_that_lie_are_refused_before_anything_is_allocated() {
    let tensor = |shape: &str, end: u64| {
        safetensors_with(&format!(
            r#"{{"x":{{"dtype":"F32","shape":{shape},"data_offsets":[0,{end}]}}}}"#
        ))
    };
    assert_refused(tensor("[1099511627776]", 4 << 40), "truncated");
    assert_refused(tensor("[4294967296,4294967296,4]", 0), "header is damaged");
    assert_refused(tensor("[3]", 0), "header is damaged");
    assert_refused(
        tensor("[0,4611686018427387904,4]", 0),
        "`x` cannot be allocated",
    );
    assert_refused(safetensors_with("{\"x\": nonsense"), "header is damaged");
    assert_refused(
        [Case::addition().bytes(), vec![0]].concat(),
        "header is damaged",
    );
    assert_refused(npy_with("(1099511627776,)"), "truncated");
    assert_refused(npy_with("(4294967296, 4294967296)"), "its shape overflows");
    assert_refused(npy_with("(-1,)"), "it has no valid shape");
}

#[test]
fn a_changed_byte_in_an_archive_is_noticed() {
    let mut file = Folder::with_numpy_files().read("attention.npz");
    let array = file.windows(5).position(|bytes| bytes == b"NUMPY").unwrap();
    file[array + 140] ^= 1;
    assert_refused(file, "q.npy: Invalid checksum");
}

/// Whatever the damage, the command ends with one of its own statuses.
#[test]
fn random_damage_never_crashes_it() {
    let (folder, mut random) = (Folder::with_numpy_files(), fastrand::Rng::with_seed(1));
    let files = ["fortran_order.npy", "compressed.npz"].map(|name| folder.read(name));
    for file in files.into_iter().chain([Case::attention().bytes()]) {
        for number in 0..100 {
            let mut file = file.clone();
            let (at, byte) = (random.usize(..file.len()), random.u8(..));
            file[at] = *random.choice(&[byte, b'0' + byte % 10, 0, 255]).unwrap();
            folder.write(&format!("damaged/{number}.npz"), file);
        }
        let finished = folder
            .tilepipe("check damaged --op attention")
            .assert_status(2);
        assert!(finished.last_line().ends_with(" failed"), "{finished:#?}");
    }
}

#[test]
#[cfg(unix)]
fn what_is_not_a_file_is_refused_without_waiting() {
    let folder = Folder::new();
    folder.shell("mkfifo pipe").assert_status(0);
    for input in ["pipe", "."] {
        folder.assert_refuses(input, "this is not a regular file");
    }
}
