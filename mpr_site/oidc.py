"""Each single sign-on session stores its backend's path, `mpr_site.oidc.Backend`, so that path has to resolve."""

from mpr_site.auth.oidc import Backend as Backend
