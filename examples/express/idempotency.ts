// Idempotency-Key middleware for Express 5 and node-postgres. Mount it after authentication and
// compression, and before any body parser. Handlers find the body's bytes in `req.body`, and write
// through `res.locals.db`, which is in the request's transaction until they respond.

import express, { type NextFunction, type Request, type Response } from "express";
import type { Pool, PoolClient } from "pg";

declare global {
  namespace Express {
    interface Locals {
      db: PoolClient;
      /** Set by authentication, unless the client is anonymous. */
      user?: string;
    }
  }
}

type Reply = { status: number; headers: [string, string | string[]][]; body: Buffer | null };
type Begun = Reply & { action: string; scope: string; key: string };

const BEGIN = `SELECT * FROM idem_http_begin($1, $2, $3, $4, content_type => $5,
                 request_body => $6, client_ip => $7, required => $8)`;
const FINISH = "SELECT idem_http_finish($1, $2, $3, $4::text::jsonb, $5) AS stored";

export function idempotency(pool: Pool, required: (req: Request) => boolean) {
  async function transact(req: Request, res: Response, next: NextFunction): Promise<Reply> {
    const { db, user } = res.locals;
    await db.query("BEGIN");
    const { rows } = await db.query(BEGIN, [
      user,
      req.method,
      req.originalUrl, // with the query
      req.get("Idempotency-Key"),
      req.get("Content-Type"),
      req.body,
      req.ip,
      required(req),
    ]);
    const begun: Begun = rows[0];
    if (begun.action === "recover") throw new Error("cannot reconcile a leased request");

    let reply: Reply = begun;
    if (begun.action !== "respond") {
      // A savepoint, so that an error response undoes the handler's writes and can be stored.
      await db.query("SAVEPOINT handler");
      reply = await capture(res, next);
      await db.query(reply.status < 400 ? "RELEASE handler" : "ROLLBACK TO handler");
    }
    let commit = true;
    if (begun.action === "execute") {
      const stored = [reply.status, JSON.stringify(reply.headers), reply.body];
      commit = (await db.query(FINISH, [begun.scope, begun.key, ...stored])).rows[0].stored;
    }
    await db.query(commit ? "COMMIT" : "ROLLBACK");
    return reply;
  }

  async function handle(req: Request, res: Response, next: NextFunction): Promise<void> {
    const db = await pool.connect();
    // Without a listener, a lost connection ends the process. The next query reports it.
    const ignore = () => {};
    res.locals.db = db.on("error", ignore);
    const { end, write, writeHead } = res;
    let reply: Reply;
    try {
      reply = await transact(req, res, next);
      db.off("error", ignore).release();
    } catch (error) {
      db.release(true); // closing the connection rolls back
      console.error(error);
      reply = { status: 500, headers: [], body: null };
      for (const name of res.getHeaderNames()) res.removeHeader(name);
    }
    Object.assign(res, { end, write, writeHead });
    // Outer middleware has set its headers again, and some of them were stored too.
    for (const [name] of reply.headers) res.removeHeader(name);
    for (const [name, value] of reply.headers) res.appendHeader(name, value);
    res.status(reply.status).end(reply.body);
  }

  return [express.raw({ type: () => true, limit: "1mb" }), handle];
}

/** Runs the handler and holds back its response: nothing is sent before the commit. */
function capture(res: Response, next: NextFunction): Promise<Reply> {
  const refuse = () => {
    throw new Error("cannot stream an idempotent response: use res.send()");
  };
  return new Promise((resolve) => {
    const hold = (chunk?: string | Buffer | null, encoding?: BufferEncoding) => {
      const headers: Reply["headers"] = Object.entries(res.getHeaders()).map(([name, value]) => [
        name,
        Array.isArray(value) ? value : String(value),
      ]);
      const body = typeof chunk === "string" ? Buffer.from(chunk, encoding) : (chunk ?? null);
      resolve({ status: res.statusCode, headers, body });
      return res;
    };
    Object.assign(res, { end: hold, write: refuse, writeHead: refuse });
    next();
  });
}
