//! An object of one of NVIDIA's libraries, and the call that destroys it.

pub(super) struct Owned<T: Copy, Status>(pub T, unsafe fn(T) -> Status);

impl<T: Copy, Status> Owned<T, Status> {
    /// Takes over an `object` that has just been created, and that nothing else destroys.
    pub(super) fn new(object: T, destroy: unsafe fn(T) -> Status) -> Self {
        Self(object, destroy)
    }
}

impl<T: Copy, Status> Drop for Owned<T, Status> {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once, here.
        unsafe { self.1(self.0) };
    }
}
