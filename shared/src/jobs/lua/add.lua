---@param add table `Add` in `enqueue.rs`
return function(add)
  local results = {}
  for index, job in ipairs(add.jobs) do
    local in_use = record.fingerprint(job.record, job.accepted_at)
    if in_use or record.was_erased(job.tenant, job.accepted_at) then
      results[index] = in_use and in_use ~= (job.record.fingerprint or '') and 'conflict' or 'known'
    else
      record.create(job.record, job.tenant, { 'd:' .. job.processor, cmsgpack.pack({ 'waiting', job.run, 0, 0, 0, 0, '' }) })
      script.later('SADD', keys.unqueued, job.record.id .. '.' .. job.processor .. '.' .. script.text(job.run))
      script.later('SADD', keys.processors, job.processor)
      results[index] = 'new'
    end
  end
  return results
end
