"""Programs over `Memory`. They use only its public interface."""
