#ifndef RG_OPENSSL_H
#define RG_OPENSSL_H

/*
 * Has OpenSSL's memory never run out, in the whole process and its children. Otherwise it crashes
 * while it starts, and later calls a good signature bad. This must precede any use of it.
 */
void rg_openssl_manage_memory(void);

#endif
