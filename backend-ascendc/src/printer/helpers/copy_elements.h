// Copies `count` adjacent elements within UB. On an A2, Copy takes a count only through the mask.
template <typename T>
__aicore__ inline void CopyElements(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count)
{
    if (count <= 0) return;
    SetMaskCount();
    SetVectorMask<T, MaskMode::COUNTER>(count);
    Copy<T, false>(dst, src, MASK_PLACEHOLDER, 1, {1, 1, 8, 8});
    SetMaskNorm();
    ResetMask();
}
