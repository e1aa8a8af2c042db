// Device code has no literal for an infinity or a NaN.
template <typename T, typename Bits>
__aicore__ inline T FromBits(Bits bits)
{
    const union { Bits bits; T value; } number = {bits};
    return number.value;
}
