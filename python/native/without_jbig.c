/* Debian's libtiff needs libjbig, which is under the GPL. In the wheel this takes its place, and reports an error for
   the rare TIFF file with JBIG compression. tools/bundle_wheel.py compiles it. */

#include <stddef.h>

enum { kNotImplemented = 0x70 };

int jbg_dec_in(void) { return kNotImplemented; }
int jbg_newlen(void) { return kNotImplemented; }
const char* jbg_strerror(void) { return "this build has no JBIG decoder"; }
void* jbg_dec_getimage(void) { return NULL; }
unsigned long jbg_dec_getsize(void) { return 0; }
void jbg_dec_init(void) {}
void jbg_dec_free(void) {}
void jbg_enc_init(void) {}
void jbg_enc_out(void) {}
void jbg_enc_free(void) {}
