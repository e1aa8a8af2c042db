// L0C to GM. `height` is the m of the product, which fixes the layout of src.
template <QuantMode_t NARROWING = QuantMode_t::NoQuant, typename T, typename Sum>
__aicore__ inline void StoreMatrix(const GlobalTensor<T>& dst, const LocalTensor<Sum>& src, int64_t rows, int64_t cols,
                                   int64_t stride, int64_t height, bool relu = false)
{
    const bool fits = stride > 0 && stride <= 0xFFFFFFFF;
    const int64_t step = fits ? rows : 1;
    for (int64_t row = 0; row < rows && cols > 0; row += step) {
        FixpipeParamsV220 params(cols, step, (height + 15) / 16 * 16, fits ? stride : cols, relu);
        params.quantPre = NARROWING;
        Fixpipe(dst[row * stride], src[row * 16], params);
    }
}
