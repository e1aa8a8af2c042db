// Copies `rows` rows of `cols` elements, which are `pitch` elements apart in UB and `stride` in GM.
template <typename T>
__aicore__ inline void StoreRows(const GlobalTensor<T>& dst, int64_t stride, const LocalTensor<T>& src, int64_t pitch,
        int64_t rows, int64_t cols)
{
    const int64_t size = sizeof(T), gap = (stride - cols) * size;
    const int64_t together = gap >= 0 && gap <= UINT32_MAX ? rows : 1;  // Other gaps do not fit the instruction.
    const DataCopyExtParams params(together, cols * size, (pitch - cols) * size / 32, together > 1 ? gap : 0, 0);
    for (int64_t row = 0; row < rows && cols > 0; row += together) {
        DataCopyPad(dst[row * stride], src[row * pitch], params);
    }
}
