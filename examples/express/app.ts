// A payments API on Express and node-postgres.

import express, { type Response } from "express";
import pg from "pg";
import { idempotency } from "./idempotency.js";

// Stands in for real authentication.
const USERS = new Map([
  ["Bearer alice-token", "alice"],
  ["Bearer bob-token", "bob"],
]);

// The connection comes from PGHOST, PGPORT, PGDATABASE, PGUSER and PGPASSWORD.
const pool = new pg.Pool().on("error", console.error);
// Express would otherwise send /PAYMENTS and /payments/, which are other scopes, to one handler.
const app = express().enable("case sensitive routing").enable("strict routing");

app.use((req, res, next) => {
  const credentials = req.get("Authorization");
  res.locals.user = USERS.get(credentials ?? "");
  if (credentials === undefined || res.locals.user) next();
  else res.status(401).end();
});
app.use(idempotency(pool, (req) => req.path.startsWith("/payments")));

const account = (res: Response): string => res.locals.user ?? "guest";
const isPositive = (n: unknown): n is number =>
  typeof n === "number" && Number.isInteger(n) && n > 0 && n < 2 ** 31;

function readAmount(body: Buffer | undefined): unknown {
  try {
    return JSON.parse(String(body)).amount;
  } catch {
    return undefined;
  }
}

app.get("/payments", async (_req, res) => {
  const sql = "SELECT id FROM payments WHERE account = $1 ORDER BY id";
  const { rows } = await res.locals.db.query(sql, [account(res)]);
  res.json({ payments: rows.map((row) => row.id) });
});

app.post("/payments", async (req, res) => {
  const amount = readAmount(req.body);
  if (!isPositive(amount)) {
    return res.status(400).json({ error: "amount must be a positive number of cents" });
  }

  const { db } = res.locals;
  const insert = "INSERT INTO payments (account, amount) VALUES ($1, $2) RETURNING id";
  const { id } = (await db.query(insert, [account(res), amount])).rows[0];
  const update = "UPDATE accounts SET spent = spent + $2 WHERE name = $1 RETURNING state";
  const { state } = (await db.query(update, [account(res), amount])).rows[0];
  if (state === "frozen") return res.status(402).end();
  if (state === "maintenance") return res.status(503).end();
  if (state !== "open") throw new Error(`unknown account state ${state}`);

  return res
    .status(201)
    .location(`/payments/${id}`)
    .append("Link", [`</payments/${id}/refund>; rel=edit`, "</payments>; rel=collection"])
    .cookie("last_payment", id, { httpOnly: true })
    .json({ id, amount });
});

app.post("/payments/:id/refund", async (req, res) => {
  const id = Number(req.params.id);
  const sql = "UPDATE payments SET refunded = true WHERE id = $1 AND account = $2 AND NOT refunded";
  const found = isPositive(id) && (await res.locals.db.query(sql, [id, account(res)])).rowCount;
  res.status(found ? 204 : 404).end();
});

app.post("/vouchers", async (_req, res) => {
  const sql = "INSERT INTO vouchers (account) VALUES ($1) RETURNING code";
  const { rows } = await res.locals.db.query(sql, [account(res)]);
  res.status(201).type("application/octet-stream").send(rows[0].code);
});

app.listen(Number(process.env.PORT ?? 8000), "127.0.0.1", (error) => {
  if (error) throw error;
});
