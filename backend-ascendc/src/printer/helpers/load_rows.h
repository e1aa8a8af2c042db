// Copies `rows` rows of `cols` elements, which are `stride` elements apart in GM and `pitch` in UB.
template <typename T>
__aicore__ inline void LoadRows(const LocalTensor<T>& dst, int64_t pitch, const GlobalTensor<T>& src, int64_t stride,
        int64_t rows, int64_t cols)
{
    const int64_t size = sizeof(T), gap = (stride - cols) * size;
    const int64_t together = gap >= 0 && gap <= UINT32_MAX ? rows : 1;  // Other gaps do not fit the instruction.
    const DataCopyExtParams params(together, cols * size, together > 1 ? gap : 0, (pitch - cols) * size / 32, 0);
    for (int64_t row = 0; row < rows && cols > 0; row += together) {
        DataCopyPad(dst[row * pitch], src[row * stride], params, DataCopyPadExtParams<T>());
    }
}
