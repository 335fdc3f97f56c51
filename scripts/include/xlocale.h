/* conda-forge's PostgreSQL headers include xlocale.h, which glibc dropped in 2.26. */
#if __has_include_next(<xlocale.h>)
#include_next <xlocale.h>
#else
#include <locale.h>
#endif
