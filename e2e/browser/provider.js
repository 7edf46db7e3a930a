// A real OpenID provider on loopback. Its login form takes any name.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import Provider from "oidc-provider";

/** `claimsOf` gives the claims for a name, with `seconds` for how long its ID token lasts. */
export async function startProvider(client, claimsOf) {
  const server = createServer().listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [client],
    jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
    cookies: { keys: ["for tests"] },
    claims: { email: ["email", "email_verified"], profile: ["groups"] },
    conformIdTokenClaims: false,
    // Its own form loads a font from another host.
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_, name) => ({ accountId: name, claims: () => ({ sub: name, ...claimsOf(name) }) }),
    ttl: { IdToken: (_, token) => claimsOf(token.available.sub).seconds ?? 3600, AccessToken: 600, Grant: 600, Interaction: 600, Session: 600 },
  });

  const serve = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return serve(request, response);
    if (request.method === "GET") {
      return response.setHeader("content-type", "text/html").end(`<form method="post"><input name="name"></form>`);
    }
    const accountId = new URLSearchParams(await text(request)).get("name");
    const grant = new provider.Grant({ accountId, clientId: client.client_id });
    grant.addOIDCScope("openid email profile");
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  return issuer;
}
