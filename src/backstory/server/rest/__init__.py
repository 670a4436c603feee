"""Hindsight's REST API. A field that is not declared here is accepted, and named as ignored."""
