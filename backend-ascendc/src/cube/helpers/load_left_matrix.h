// Multiply takes a lone last row as two, so that row is loaded twice: Mmad may fault on a stale NaN.
template <typename T>
__aicore__ inline void LoadLeftMatrix(const LocalTensor<T>& dst, const GlobalTensor<T>& src, int64_t rows, int64_t cols,
                                      int64_t stride, int64_t stripPitch)
{
    LoadMatrix(dst, src, rows, cols, stride, stripPitch);
    if (rows % 16 == 1) {
        LoadMatrix(dst[rows * 32 / sizeof(T)], src[(rows - 1) * stride], 1, cols, stride, stripPitch);
    }
}
