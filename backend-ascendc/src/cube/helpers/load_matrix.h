// GM to L1, as strips of 32-byte columns that lie `stripPitch` blocks apart.
template <typename T>
__aicore__ inline void LoadMatrix(const LocalTensor<T>& dst, const GlobalTensor<T>& src, int64_t rows, int64_t cols,
                                  int64_t stride, int64_t stripPitch)
{
    // A stride that does not fit its field takes one copy for each row.
    const bool fits = stride > 0 && stride <= 65535;
    const int64_t step = fits ? rows : 1;
    for (int64_t row = 0; row < rows && cols > 0; row += step) {
        const Nd2NzParams params(1, step, cols, 0, fits ? stride : cols, stripPitch, 1, 0);
        DataCopy(dst[row * 32 / sizeof(T)], src[row * stride], params);
    }
}
