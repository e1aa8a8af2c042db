// L1 to L0, transposed. Only the 3D form can do that for float, so the tile is read as an image under a 1 x 1 filter.
template <bool IS_LEFT>
__aicore__ inline void LoadTransposed(const LocalTensor<float>& dst, const LocalTensor<float>& src, int64_t firstRow,
                                      int64_t rows, int64_t cols, int64_t stripPitch)
{
    if (rows <= 0 || cols <= 0) {
        return;
    }
    LoadData3DParamsV2<float> params;
    params.l1H = 1;
    params.l1W = stripPitch;
    params.channelSize = (cols + 7) / 8 * 8;
    params.kExtension = params.channelSize;
    params.mStartPt = firstRow;
    params.mExtension = (rows + 15) / 16 * 16;
    params.enTranspose = IS_LEFT;  // A load into L0B always transposes.
    LoadData(dst, src, params);
}
