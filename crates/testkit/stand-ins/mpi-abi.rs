//! An MPI that says that it has the standard ABI of MPI 5.

#[unsafe(no_mangle)]
extern "C" fn MPI_Abi_get_version(major: &mut i32, minor: &mut i32) -> i32 {
    (*major, *minor) = (1, 0);
    0
}
