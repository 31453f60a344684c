/* Prints a hash of what each intrinsic of the machine gives, on several inputs. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static union { uint8_t bytes[256]; int32_t ints[64]; } data __attribute__((aligned(32)));
static float floats[64] __attribute__((aligned(32)));
static uint8_t out[64] __attribute__((aligned(32)));

__attribute__((noinline)) static void show(const char *text, const void *result, size_t size) {
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = hash * 1000003 + ((const uint8_t *)result)[i];
    printf("%s: %lx\n", text, hash);
}
#define TRY(call) { __auto_type result = call; show(#call, &result, sizeof result); }
#define STORES(call) { call; show(#call, out, sizeof out); }

#ifdef __x86_64__
#include <immintrin.h>

static void try_all(const uint8_t *p, const float *q, int n) {
    __m128i a = _mm_loadu_si128((void *)p), b = _mm_loadu_si128((void *)(p + 50)), count = _mm_cvtsi32_si128(n);
    __m128 x = _mm_loadu_ps(q), y = _mm_loadu_ps(q + 7);
    __m128d u = _mm_cvtps_pd(x), v = _mm_cvtps_pd(y);
    unsigned long long sum;
    _mm_pause();
    _mm_sfence();
    TRY(_mm_movemask_epi8(a)) TRY(_mm_movemask_ps(x)) TRY(_mm_movemask_pd(u))
    TRY(_mm_movemask_epi8(_mm_cmpeq_epi8(a, _mm_set1_epi8(p[3]))))
    TRY(_mm_slli_epi64(a, 3)) TRY(_mm_srli_epi32(a, n)) TRY(_mm_srai_epi16(a, n)) TRY(_mm_slli_epi16(a, 40))
    TRY(_mm_sll_epi32(a, count)) TRY(_mm_sra_epi16(a, count)) TRY(_mm_srli_si128(a, 5))
    TRY(_mm_packs_epi16(a, b)) TRY(_mm_packs_epi32(a, b)) TRY(_mm_packus_epi16(a, b))
    TRY(_mm_madd_epi16(a, b)) TRY(_mm_mulhi_epi16(a, b)) TRY(_mm_mulhi_epu16(a, b)) TRY(_mm_mul_epu32(a, b))
    TRY(_mm_avg_epu8(a, b)) TRY(_mm_sad_epu8(a, b))
    TRY(_mm_min_ps(x, y)) TRY(_mm_max_sd(u, v)) TRY(_mm_cmplt_ss(x, y)) TRY(_mm_comigt_ss(x, y)) TRY(_mm_ucomineq_sd(u, v))
    TRY(_mm_cvtps_epi32(x)) TRY(_mm_cvttps_epi32(x)) TRY(_mm_cvtpd_ps(u)) TRY(_mm_cvtsd_si64(u)) TRY(_mm_cvttss_si32(x))
    TRY(_mm_rcp_ss(x)) TRY(_mm_rsqrt_ps(x * x))
    TRY(_addcarry_u64(n & 1, *(uint64_t *)data.bytes, ~n, &sum) + sum)
    TRY(_subborrow_u64(n & 1, n, *(uint64_t *)data.bytes >> 60, &sum) + sum)
#ifdef __SSE4_2__
    TRY(_mm_shuffle_epi8(a, b)) TRY(_mm_maddubs_epi16(a, b)) TRY(_mm_mulhrs_epi16(a, b)) TRY(_mm_sign_epi8(a, b))
    TRY(_mm_hadds_epi16(a, b)) TRY(_mm_hadd_ps(x, y)) TRY(_mm_packus_epi32(a, b)) TRY(_mm_blendv_epi8(a, b, a ^ b))
    TRY(_mm_blendv_ps(x, y, x)) TRY(_mm_testz_si128(a, ~a)) TRY(_mm_testc_si128(a, b)) TRY(_mm_floor_ps(x))
    TRY(_mm_dp_ps(x, y, 0xb5)) TRY(_mm_crc32_u8(n, p[0])) TRY(_mm_crc32_u64(n, sum))
    TRY(_mm_aesenc_si128(a, b)) TRY(_mm_clmulepi64_si128(a, b, 0x10))
#endif
#ifdef __AVX2__
    __m256i c = _mm256_loadu_si256((void *)p), d = _mm256_loadu_si256((void *)(p + 60));
    __m256i places = c & _mm256_set1_epi32(31);
    __m256 z = _mm256_loadu_ps(q);
    TRY(_mm256_movemask_epi8(c)) TRY(_mm256_shuffle_epi8(c, d)) TRY(_mm256_packs_epi16(c, d)) TRY(_mm256_srli_epi64(c, 9))
    TRY(_mm256_madd_epi16(c, d)) TRY(_mm256_sad_epu8(c, d)) TRY(_mm256_permutevar8x32_epi32(c, d))
    TRY(_mm256_srlv_epi32(c, places)) TRY(_mm256_cvtps_epi32(z)) TRY(_mm256_max_ps(z, -z)) TRY(_mm256_movemask_ps(z))
    TRY(_mm256_maskload_epi32(data.ints, d)) STORES(_mm256_maskstore_ps((float *)out, d, z))
    TRY(_mm256_mask_i32gather_epi32(c, data.ints, places, d, 4))
    TRY(_mm_i64gather_epi32(data.ints, a & _mm_set1_epi64x(15), 2))
    TRY(_bzhi_u64(sum, n)) TRY(_pext_u32(sum, p[1])) TRY(_pdep_u64(sum, ~n))
    _mm256_zeroupper();
#endif
}
#else
#include <arm_acle.h>
#include <arm_neon.h>

static void try_all(const uint8_t *p, const float *q, int n) {
    uint8x16_t a = vld1q_u8(p), b = vld1q_u8(p + 50);
    uint8x8_t half = vld1_u8(p + 9);
    int16x8_t c = vreinterpretq_s16_u8(a), d = vreinterpretq_s16_u8(b);
    float32x4_t x = vld1q_f32(q), y = vld1q_f32(q + 7);
    __yield();
    __isb(15);
    TRY(vmaxq_u8(a, b)) TRY(vqaddq_s16(c, d)) TRY(vabsq_s16(c)) TRY(vabdq_u8(a, b)) TRY(vrhaddq_u8(a, b))
    TRY(vmaxvq_u8(a)) TRY(vminvq_s16(c)) TRY(vaddvq_u8(a)) TRY(vaddlvq_s16(c)) TRY(vaddvq_f32(x)) TRY(vmaxq_f32(x, y))
    TRY(vpaddq_u8(a, b)) TRY(vpaddlq_u8(a)) TRY(vmull_u8(half, vget_high_u8(b))) TRY(vqmovun_s16(c))
    TRY(vsriq_n_u8(a, b, 3)) TRY(vsli_n_u8(half, half, 4)) TRY(vqrshrn_n_s16(c, 5)) TRY(vshlq_s16(c, d >> 12))
    TRY(vqshlq_n_s16(c, 2)) TRY(vqdmulhq_s16(c, d)) TRY(vcvtnq_s32_f32(x)) TRY(vrecpeq_f32(x))
    TRY(vpaddl_u32(vreinterpret_u32_u8(half))) TRY(vpadd_f32(vget_low_f32(x), vget_high_f32(y)))
    TRY(vld2q_u16((const uint16_t *)data.bytes + n)) TRY(vld3_u8(p)) TRY(vld4q_u8(p)) TRY(vld1q_u8_x2(p))
    STORES(vst2q_u8(out, ((uint8x16x2_t){a, b}))) STORES(vst3q_u8(out, ((uint8x16x3_t){b, a, a + b})))
    TRY(vqtbl1_u8(a, half >> 3)) TRY(vqtbl2q_u8(((uint8x16x2_t){a, b}), b >> 2))
    TRY(__crc32b(n, p[0])) TRY(__crc32cd(n, vgetq_lane_u64(vreinterpretq_u64_u8(a), 1)))
}
#endif

int main(void) {
    for (unsigned i = 0; i < sizeof data; i++) data.bytes[i] = i % 5 ? i * 2654435761u >> 13 : 0x7f + i % 2;
    for (int i = 0; i < 64; i++) floats[i] = i == 9 ? 3e9f : (int8_t)data.bytes[i] / 4.0f + 0.125f;
    void (*volatile each)(const uint8_t *, const float *, int) = try_all;
    for (int n = 0; n < 40; n += 7) each(data.bytes + n, floats + n, n);
}
