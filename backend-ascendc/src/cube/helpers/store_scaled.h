// L0C to GM, times `scale`: the bits of a float, or for a V mode a 64-bit word in L1 for each column.
template <QuantMode_t MODE, typename T, typename Scale>
__aicore__ inline void StoreScaled(const GlobalTensor<T>& dst, const LocalTensor<int32_t>& src, int64_t rows,
                                   int64_t cols, int64_t stride, int64_t height, Scale scale, bool relu = false)
{
    const bool fits = stride > 0 && stride <= 0xFFFFFFFF;
    const int64_t step = fits ? rows : 1;
    for (int64_t row = 0; row < rows && cols > 0; row += step) {
        FixpipeParamsV220 params(cols, step, (height + 15) / 16 * 16, fits ? stride : cols, relu);
        params.quantPre = MODE;
        if constexpr (MODE == QuantMode_t::VDEQF16 || MODE == QuantMode_t::VREQ8) {
            Fixpipe(dst[row * stride], src[row * 16], scale.template ReinterpretCast<uint64_t>(), params);
        } else {
            // Bit 46 asks for signed bytes.
            params.deqScalar = static_cast<uint32_t>(scale) | static_cast<uint64_t>(MODE == QuantMode_t::REQ8) << 46;
            Fixpipe(dst[row * stride], src[row * 16], params);
        }
    }
}
