//! Ichor's custom resources and admission policies.
