"""Trains and exports models for Hyperspan."""
