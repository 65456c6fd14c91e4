//! Where one process keeps its elements.

/// The place in memory of each local index, in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// The offset of the element whose local indices are all zero.
    pub origin: isize,
    /// The distance between neighbours along each axis of the array.
    pub strides: Vec<isize>,
    /// The size of an element.
    pub element: usize,
}

impl Storage {
    /// Elements with no gaps, the last axis innermost. The caller has checked that their bytes fit an `isize`.
    pub fn row_major(shape: &[usize], element: usize) -> Self {
        let (mut strides, mut stride) = (vec![0; shape.len()], element as isize);
        for (place, &len) in strides.iter_mut().zip(shape).rev() {
            // Only the strides of an empty array can wrap, and nothing uses those.
            (*place, stride) = (stride, stride.wrapping_mul(len as isize));
        }
        Self { origin: 0, strides, element }
    }

    /// The offset of an element.
    #[inline]
    pub fn offset(&self, local: &[usize]) -> isize {
        self.origin + local.iter().zip(&self.strides).map(|(&index, stride)| index as isize * stride).sum::<isize>()
    }
}
