//! `kernelscope diff`.
