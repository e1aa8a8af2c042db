// Packs those of `count` elements whose bit is set.
__aicore__ inline void KeepLanes(LocalTensor<float> dst, LocalTensor<float> src, LocalTensor<uint32_t> bits, int64_t count)
{
    uint64_t kept = 0;
    GatherMask(dst, src, bits, true, count, GatherMaskParams(1, 1, 0, 0), kept);
}
