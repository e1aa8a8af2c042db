// Copies `rows` rows of `cols` elements from GM to UB, or back. A pitch counts the elements from row to row.
template <template <typename> class To, template <typename> class From, typename T>
__aicore__ inline void CopyRows(To<T> dst, int64_t dstPitch, From<T> src, int64_t srcPitch, int64_t rows, int64_t cols)
{
    constexpr bool LOAD = IsSameType<To<T>, LocalTensor<T>>::value;
    const int64_t size = sizeof(T), gmGap = ((LOAD ? srcPitch : dstPitch) - cols) * size;
    const int64_t step = gmGap >= 0 && gmGap <= UINT32_MAX ? rows : 1;  // Any other gap takes a copy for each row.
    const int64_t bytes = step > 1 ? gmGap : 0, blocks = ((LOAD ? dstPitch : srcPitch) - cols) * size / 32;
    const DataCopyExtParams params(step, cols * size, LOAD ? bytes : blocks, LOAD ? blocks : bytes, 0);
    for (int64_t row = 0; row < rows && cols > 0; row += step) {
        if constexpr (LOAD) DataCopyPad(dst[row * dstPitch], src[row * srcPitch], params, {});
        if constexpr (!LOAD) DataCopyPad(dst[row * dstPitch], src[row * srcPitch], params);
    }
}
